//! What one scope has learnt about its backend since it first had trouble. Pure.
//!
//! It answers two questions. Are batches failing so steadily that calls should skip them? And when
//! a batch is late, is a body likely to beat it, or only to add to the load?

use std::time::{Duration, Instant};

/// Fewer troubled calls than this can harm no backend, so nothing is concluded from them.
const FEW_CALLS: usize = 32;

/// This many failures in a row are not the work of a few bad keys.
const MANY_FAILURES: usize = 8;

/// What a batch has shown about its backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lesson {
    /// It was answered, this long after its deadline if it was late.
    Answered { late_by: Option<Duration> },
    /// Its deadline passed with this many callers waiting.
    Late { calls: usize },
    /// It was late, and was dropped because its callers had all gone to the body.
    Outrun { calls: usize },
    /// It returned an error, panicked, seemed hung, or had no answer for anybody.
    Failed { calls: usize },
}

/// What a partition's decisions depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Conditions {
    /// No batch is sent, except probes.
    pub(crate) is_suspended: bool,
    /// Callers queue to run the body.
    pub(crate) is_crowded: bool,
    pub(crate) body_time: Duration,
}

/// What becomes of the next batch to open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Admission {
    Send,
    /// Its callers go to the body. Those that find no slot wait in it for batching to resume.
    Withhold,
    /// It leaves with its first key, to find out whether batches work again. Its deadline is later
    /// by `grace`, so that a backend that is slow for every query can still answer it.
    Probe {
        grace: Duration,
    },
}

#[derive(Clone, Debug, Default)]
pub(super) struct Health {
    /// The failures since a batch last did better than the body would have.
    streak: Option<Streak>,
    suspension: Option<Suspension>,
    /// Calls that have waited out a deadline.
    late_calls: usize,
    /// When a late batch was last answered, and how late it was.
    late_answer: Option<(Instant, Duration)>,
    /// A moving average.
    body_time: Duration,
    running_bodies: usize,
    /// Since when bodies have been running with none ending.
    silent_since: Option<Instant>,
}

#[derive(Clone, Debug)]
struct Streak {
    began: Instant,
    /// Failures further apart than this are not steady traffic, and make a new streak.
    lapses: Instant,
    failures: usize,
    calls: usize,
    has_a_body_worked: bool,
}

#[derive(Clone, Debug)]
struct Suspension {
    last_probe: Instant,
    interval: Duration,
}

impl Health {
    pub(super) fn is_suspended(&self) -> bool {
        self.suspension.is_some()
    }

    /// Whether forgetting this would change a later decision.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.streak.is_some() || self.is_suspended() || self.late_calls >= FEW_CALLS
    }

    pub(super) fn learn(&mut self, lesson: Lesson, max_wait: Duration, now: Instant) {
        match lesson {
            Lesson::Answered { late_by } => {
                self.late_answer = late_by.map(|by| (now, by)).or(self.late_answer);
                let was_beaten = late_by.is_some_and(|by| self.body_time(now) < by);
                if self.suspension.take().is_some() || !was_beaten {
                    self.streak = None;
                }
            }
            Lesson::Late { calls } => self.late_calls = self.late_calls.saturating_add(calls),
            // Where bodies take about as long as the wait, a healthy batch may take longer.
            Lesson::Outrun { .. } if !self.hedging_pays(max_wait, now) => {}
            Lesson::Outrun { calls } | Lesson::Failed { calls } => {
                let ongoing = self.streak.take().filter(|streak| now <= streak.lapses);
                let mut streak = ongoing.unwrap_or(Streak {
                    began: now,
                    lapses: now,
                    failures: 0,
                    calls: 0,
                    has_a_body_worked: false,
                });
                streak.lapses = streak
                    .lapses
                    .max(now + max_wait / 5 * calls.min(100) as u32);
                streak.failures += 1;
                streak.calls += calls;
                self.streak = Some(streak);
            }
        }
    }

    /// Suspends batching if batches keep failing, and either bodies have been doing their work for
    /// a while, or callers have begun to queue. Those who queue are best kept together, in batches
    /// that can leave whole once the backend is back.
    pub(super) fn review(&mut self, is_crowded: bool, max_wait: Duration, now: Instant) {
        let is_broken = self.streak.as_ref().is_some_and(|streak| {
            let is_steady = streak.failures >= MANY_FAILURES && streak.calls >= FEW_CALLS;
            let bodies_serve = streak.has_a_body_worked && now >= streak.began + 4 * max_wait;
            now <= streak.lapses && is_steady && (bodies_serve || is_crowded)
        });
        if is_broken {
            self.suspension.get_or_insert(Suspension {
                last_probe: now,
                interval: max_wait / 10,
            });
        }
    }

    pub(super) fn admit(
        &mut self,
        is_crowded: bool,
        max_wait: Duration,
        now: Instant,
    ) -> Admission {
        let body_time = self.body_time(now);
        let Some(suspension) = &mut self.suspension else {
            return Admission::Send;
        };
        let longest = if is_crowded { max_wait } else { 2 * max_wait };
        let interval = suspension.interval.min(longest);
        if now < suspension.last_probe + interval {
            return Admission::Withhold;
        }
        (suspension.last_probe, suspension.interval) = (now, 2 * interval);
        let grace = Some(body_time).filter(|time| *time > max_wait / 2);
        Admission::Probe {
            grace: grace.unwrap_or_default(),
        }
    }

    /// Whether a body begun at a batch's deadline is likely to end before that batch does.
    pub(super) fn hedging_pays(&self, max_wait: Duration, now: Instant) -> bool {
        let recent = self.late_answer.filter(|(at, _)| now < *at + 4 * max_wait);
        let lateness = recent.map_or(max_wait * 9 / 10, |(_, late_by)| late_by);
        self.late_calls < FEW_CALLS || self.body_time(now) < lateness
    }

    /// Bodies that have not ended count with the time that they have taken so far.
    pub(super) fn body_time(&self, now: Instant) -> Duration {
        let silence = self.silent_since.map(|since| now - since);
        self.body_time.max(silence.unwrap_or_default())
    }

    /// How long a body keeps its slot. It must outlast a queue in the backend, or lapses would let
    /// in more bodies the slower the backend gets.
    pub(super) fn lease(&self, max_wait: Duration, now: Instant) -> Duration {
        (3 * self.body_time(now)).clamp(max_wait, 32 * max_wait)
    }

    pub(super) fn body_began(&mut self, now: Instant) {
        self.running_bodies += 1;
        self.silent_since.get_or_insert(now);
    }

    pub(super) fn body_returned(&mut self, took: Duration, is_ok: bool, now: Instant) {
        self.body_time = match self.body_time {
            Duration::ZERO => took,
            mean => (mean * 3 + took) / 4,
        };
        if let Some(streak) = &mut self.streak {
            streak.has_a_body_worked |= is_ok;
        }
        self.silent_since = Some(now);
        self.body_left();
    }

    /// A body was dropped, or has returned.
    pub(super) fn body_left(&mut self) {
        self.running_bodies -= 1;
        self.silent_since = self.silent_since.filter(|_| self.running_bodies > 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_millis(500);

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// When batching is suspended, if a batch of `calls` fails every `gap` ms for ten seconds.
    fn suspended_at(calls: usize, gap: usize, bodies_work: bool, is_crowded: bool) -> Option<u64> {
        let (mut health, start) = (Health::default(), Instant::now());
        (0..10_000).step_by(gap).find(|at| {
            let now = start + ms(*at);
            health.learn(Lesson::Failed { calls }, WAIT, now);
            health.body_began(now);
            health.body_returned(ms(1), bodies_work, now);
            health.review(is_crowded, WAIT, now);
            health.is_suspended()
        })
    }

    #[test]
    fn steady_failures_suspend_batching_if_bodies_work_or_callers_queue() {
        assert_eq!(suspended_at(5, 10, true, false), Some(2000));
        assert_eq!(suspended_at(5, 10, false, true), Some(70));
        assert_eq!(suspended_at(5, 10, false, false), None);
    }

    #[test]
    fn light_traffic_suspends_nothing() {
        assert_eq!(suspended_at(1, 200, true, true), None);
    }

    #[test]
    fn probes_grow_rarer_and_one_answer_resumes() {
        let (mut health, start) = (Health::default(), Instant::now());
        (0..8).for_each(|_| health.learn(Lesson::Failed { calls: 4 }, WAIT, start));
        health.review(true, WAIT, start);
        let is_probe = |at: &u64| health.admit(false, WAIT, start + ms(*at)) != Admission::Withhold;
        let probes = Vec::from_iter((0..4000).filter(is_probe));
        assert_eq!(probes, [50, 150, 350, 750, 1550, 2550, 3550]);

        let now = start + ms(4000);
        health.learn(Lesson::Answered { late_by: None }, WAIT, now);
        assert_eq!(health.admit(false, WAIT, now), Admission::Send);
    }

    #[test]
    fn hedging_pays_only_if_bodies_are_quicker_than_batches_are_late() {
        for (body_ms, late_ms, pays) in [(20, 200, true), (600, 100, false), (20, 10, false)] {
            let (mut health, now) = (Health::default(), Instant::now());
            health.body_began(now);
            health.body_returned(ms(body_ms), true, now);
            let late_by = Some(ms(late_ms));
            health.learn(Lesson::Answered { late_by }, WAIT, now);
            assert!(health.hedging_pays(WAIT, now), "a few calls always hedge");
            health.learn(Lesson::Late { calls: FEW_CALLS }, WAIT, now);
            assert_eq!(health.hedging_pays(WAIT, now), pays);
        }
    }
}
