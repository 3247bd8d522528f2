//! What one scope has learnt about its backend since it first had trouble. Pure.
//!
//! It answers two questions. Are batches failing so steadily that calls should skip them? And when
//! a batch is late, is a body likely to beat it, or only to add to the load?

use std::time::{Duration, Instant};

use super::body_times::BodyTimes;
use super::sizing::FIRST_LIMIT;

/// Fewer troubled calls than this can harm no backend, so nothing is concluded from them.
const FEW_CALLS: usize = 32;

/// This many failures in a row are not the work of a few bad keys.
const MANY_FAILURES: usize = 8;

/// A failure that takes long to show holds a connection all that time, and so counts as this many.
const SLOW_FAILURE: usize = 3;

/// However long batching has been suspended, it resumes within about this time of the fault's end.
const LONGEST_BETWEEN_PROBES: Duration = Duration::from_secs(6);

/// What a batch has shown about its backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lesson {
    Answered(Answer),
    /// Its deadline passed with this many callers waiting, and `others` in the scope's other batches.
    Late {
        calls: usize,
        others: usize,
    },
    /// It was late, and was dropped because its callers had all gone to the body.
    Outrun {
        calls: usize,
    },
    /// It returned an error, panicked, or had no answer for anybody.
    Failed {
        calls: usize,
    },
    /// It seemed hung, and was dropped.
    Hung {
        calls: usize,
    },
    /// It was a probe, and its callers left before it showed anything.
    ProbeLost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Answer {
    pub(crate) keys: usize,
    /// How long the batch function ran.
    pub(crate) took: Duration,
    /// How long after the deadline it came, if it was late.
    pub(crate) late_by: Option<Duration>,
}

/// What a partition's decisions depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Conditions {
    /// No batch is sent, except probes.
    pub(crate) is_suspended: bool,
    /// Callers queue to run the body.
    pub(crate) is_crowded: bool,
    /// What the quickest body took.
    pub(crate) body_time: Duration,
    /// When the last body to return began and returned.
    pub(crate) last_body: Option<(Instant, Instant)>,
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
    /// Calls that were waiting in other batches when the last deadline passed.
    other_calls: usize,
    /// When a late batch was last answered, and how late it was.
    late_answer: Option<(Instant, Duration)>,
    pub(super) bodies: BodyTimes,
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
    began: Instant,
    last_probe: Instant,
    probe: Probe,
}

/// What became of the last probe. The longer one holds a connection, the fewer are sent.
#[derive(Clone, Copy, Debug)]
enum Probe {
    Running,
    Returned,
    Dropped,
}

impl Health {
    pub(super) fn is_suspended(&self) -> bool {
        self.suspension.is_some()
    }

    /// Whether forgetting this would change a later decision.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.streak.is_some() || self.is_suspended() || self.late_calls >= FEW_CALLS
    }

    pub(super) fn learn(
        &mut self,
        lesson: Lesson,
        is_crowded: bool,
        max_wait: Duration,
        now: Instant,
    ) {
        if let Some(suspension) = &mut self.suspension {
            suspension.probe = match lesson {
                Lesson::Late { .. } => suspension.probe,
                Lesson::Outrun { .. } | Lesson::Hung { .. } => Probe::Dropped,
                _ => Probe::Returned,
            };
        }
        match lesson {
            Lesson::Answered(answer) => self.note_answer(answer, is_crowded, max_wait, now),
            Lesson::Late { calls, others } => {
                self.late_calls = self.late_calls.saturating_add(calls);
                self.other_calls = others;
            }
            Lesson::ProbeLost => {}
            // Where bodies take about as long as the wait, a healthy batch may take longer.
            Lesson::Outrun { .. } if self.bodies.quickest() >= Some(max_wait * 9 / 10) => {}
            Lesson::Outrun { calls } | Lesson::Failed { calls } => {
                self.note_failures(1, calls, max_wait, now)
            }
            // It does harm however few its calls.
            Lesson::Hung { calls } => {
                self.note_failures(SLOW_FAILURE, calls.max(FEW_CALLS / 4), 8 * max_wait, now)
            }
        }
    }

    fn note_answer(&mut self, answer: Answer, is_crowded: bool, max_wait: Duration, now: Instant) {
        let Answer {
            keys,
            took,
            late_by,
        } = answer;
        self.late_answer = late_by.map(|late_by| (now, late_by)).or(self.late_answer);
        let body_time = self.bodies.current(now);
        // Where bodies do not cope, any probe that works is reason to try full batches.
        let is_needed = self.is_suspended() && is_crowded && keys == 1;
        if !is_needed && self.is_worse_than_bodies(keys, took, max_wait, now) {
            return self.note_failures(SLOW_FAILURE, keys, 8 * max_wait, now);
        }
        let ends_streak = match (late_by, self.is_suspended()) {
            // This probe was so much slower than bodies that full batches would be late again.
            (None, true) if !is_crowded && took > (max_wait / 2).max(3 * body_time) => return,
            (Some(late_by), false) => late_by <= body_time,
            _ => true,
        };
        if ends_streak {
            (self.streak, self.suspension) = (None, None);
        }
    }

    /// Whether a slow batch kept the backend busy for longer than the bodies of all its keys would
    /// have, as when its query lacks an index. Time in a queue, which bodies meet too, does not count.
    fn is_worse_than_bodies(
        &self,
        keys: usize,
        took: Duration,
        max_wait: Duration,
        now: Instant,
    ) -> bool {
        let normal = self.bodies.quickest().and(self.bodies.normal());
        normal.is_some_and(|normal| {
            let queued = self.bodies.current(now).saturating_sub(normal);
            // Chance alone can make one query several times as slow as another.
            took > queued + (normal * keys.max(8) as u32).max(max_wait / 2)
        })
    }

    /// Each failed call keeps the streak alive for a fifth of `pace`, so that rare failures never add up.
    fn note_failures(&mut self, failures: usize, calls: usize, pace: Duration, now: Instant) {
        let ongoing = self.streak.take().filter(|streak| now <= streak.lapses);
        let streak = self.streak.insert(ongoing.unwrap_or(Streak {
            began: now,
            lapses: now,
            failures: 0,
            calls: 0,
            has_a_body_worked: false,
        }));
        streak.lapses = streak.lapses.max(now + pace / 5 * calls.min(100) as u32);
        streak.failures += failures;
        streak.calls += calls;
    }

    /// Suspends batching if batches keep failing, and either bodies have been doing their work for
    /// a while, or callers have begun to queue. Those who queue are best kept together, in batches
    /// that can leave whole once the backend is back.
    pub(super) fn review(&mut self, is_crowded: bool, max_wait: Duration, now: Instant) {
        let is_crowded = is_crowded || self.bodies.is_congested(max_wait, now);
        let is_broken = self.streak.as_ref().is_some_and(|streak| {
            let is_steady = streak.failures >= MANY_FAILURES && streak.calls >= FEW_CALLS;
            let bodies_serve = streak.has_a_body_worked && now >= streak.began + 4 * max_wait;
            now <= streak.lapses && is_steady && (bodies_serve || is_crowded)
        });
        if is_broken {
            self.suspension.get_or_insert(Suspension {
                began: now,
                last_probe: now,
                probe: Probe::Returned,
            });
        }
    }

    /// Probes grow rarer as the suspension lasts, so a short fault ends soon and a long one costs little.
    pub(super) fn admit(&mut self, max_wait: Duration, now: Instant) -> Admission {
        let Some(suspension) = &mut self.suspension else {
            return Admission::Send;
        };
        let interval = match suspension.probe {
            Probe::Running => LONGEST_BETWEEN_PROBES,
            Probe::Returned => ((now - suspension.began) / 4).max(max_wait / 10),
            Probe::Dropped => (suspension.last_probe - suspension.began) * 3,
        };
        if now < suspension.last_probe + interval.min(LONGEST_BETWEEN_PROBES) {
            return Admission::Withhold;
        }
        (suspension.last_probe, suspension.probe) = (now, Probe::Running);
        let grace = self.bodies.quickest().filter(|time| *time > max_wait / 2);
        Admission::Probe {
            grace: grace.unwrap_or_default(),
        }
    }

    /// Whether a body begun at a batch's deadline is likely to end before that batch does.
    pub(super) fn hedging_pays(&self, max_wait: Duration, now: Instant) -> bool {
        let recent = self.late_answer.filter(|(at, _)| now < *at + 4 * max_wait);
        let lateness = recent.map_or(max_wait * 9 / 10, |(_, late_by)| late_by);
        self.late_calls < FEW_CALLS || self.bodies.current(now) < lateness
    }

    /// Whether a crowd is timing out before any body has been timed. If the backend is merely slow,
    /// a full set of bodies would queue in it for many times the wait, so a few go first to find out.
    pub(super) fn needs_scouts(&self) -> bool {
        self.bodies.quickest().is_none() && self.late_calls + self.other_calls > FIRST_LIMIT
    }

    /// How long a body keeps its slot. It must outlast a queue in the backend, or lapses would let
    /// in more bodies the slower the backend gets.
    pub(super) fn lease(&self, max_wait: Duration, now: Instant) -> Duration {
        (3 * self.bodies.current(now)).clamp(max_wait, 32 * max_wait)
    }

    pub(super) fn body_returned(
        &mut self,
        took: Duration,
        is_ok: bool,
        max_wait: Duration,
        now: Instant,
    ) {
        self.bodies.returned(took, max_wait, now);
        if let Some(streak) = &mut self.streak {
            streak.has_a_body_worked |= is_ok;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_millis(500);

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    fn answered(keys: usize, took_ms: u64, late_ms: Option<u64>) -> Lesson {
        let (took, late_by) = (ms(took_ms), late_ms.map(ms));
        Lesson::Answered(Answer {
            keys,
            took,
            late_by,
        })
    }

    /// When batching is suspended, if a batch of `calls` fails every `gap` ms for ten seconds.
    fn suspended_at(calls: usize, gap: usize, bodies_work: bool, is_crowded: bool) -> Option<u64> {
        let (mut health, start) = (Health::default(), Instant::now());
        (0..10_000).step_by(gap).find(|at| {
            let now = start + ms(*at);
            health.learn(Lesson::Failed { calls }, is_crowded, WAIT, now);
            health.bodies.began(now);
            health.body_returned(ms(1), bodies_work, WAIT, now);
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
    fn batches_that_are_more_work_than_their_bodies_suspend_batching() {
        for (keys, is_suspended) in [(20, true), (50, false)] {
            let (mut health, now) = (Health::default(), Instant::now());
            health.bodies.began(now);
            health.body_returned(ms(10), true, WAIT, now);
            (0..3).for_each(|_| health.learn(answered(keys, 400, None), true, WAIT, now));
            health.review(true, WAIT, now);
            assert_eq!(health.is_suspended(), is_suspended);
        }
    }

    #[test]
    fn light_traffic_suspends_nothing() {
        assert_eq!(suspended_at(1, 200, true, true), None);
    }

    #[test]
    fn probes_grow_rarer_and_one_answer_resumes() {
        let (mut health, start) = (Health::default(), Instant::now());
        (0..8).for_each(|_| health.learn(Lesson::Failed { calls: 4 }, true, WAIT, start));
        health.review(true, WAIT, start);
        let fails_a_probe = |at: &u64| {
            let is_probe = health.admit(WAIT, start + ms(*at)) != Admission::Withhold;
            if is_probe {
                health.learn(Lesson::Failed { calls: 1 }, true, WAIT, start + ms(*at));
            }
            is_probe
        };
        let probes = Vec::from_iter((0..1000).filter(fails_a_probe));
        assert_eq!(probes, [50, 100, 150, 200, 267, 356, 475, 634, 846]);

        let now = start + ms(4000);
        assert_ne!(health.admit(WAIT, now), Admission::Withhold);
        let while_it_runs = health.admit(WAIT, now + ms(3000));
        assert_eq!(while_it_runs, Admission::Withhold);
        health.learn(answered(1, 1, None), true, WAIT, now);
        assert_eq!(health.admit(WAIT, now), Admission::Send);
    }

    #[test]
    fn a_lost_probe_is_soon_followed_by_another() {
        let (mut health, start) = (Health::default(), Instant::now());
        (0..8).for_each(|_| health.learn(Lesson::Failed { calls: 4 }, true, WAIT, start));
        health.review(true, WAIT, start);
        assert_ne!(health.admit(WAIT, start + ms(50)), Admission::Withhold);
        assert_eq!(health.admit(WAIT, start + ms(100)), Admission::Withhold);
        health.learn(Lesson::ProbeLost, true, WAIT, start + ms(100));
        assert_ne!(health.admit(WAIT, start + ms(100)), Admission::Withhold);
    }

    #[test]
    fn a_slow_probe_resumes_batching_only_if_bodies_do_not_cope() {
        for is_crowded in [false, true] {
            let (mut health, now) = (Health::default(), Instant::now());
            (0..8).for_each(|_| health.learn(Lesson::Failed { calls: 4 }, true, WAIT, now));
            health.review(true, WAIT, now);
            health.learn(answered(1, 400, None), is_crowded, WAIT, now);
            assert_eq!(health.is_suspended(), !is_crowded);
        }
    }

    #[test]
    fn hedging_pays_only_if_bodies_are_quicker_than_batches_are_late() {
        for (body_ms, late_ms, pays) in [(20, 200, true), (600, 100, false), (20, 10, false)] {
            let (mut health, now) = (Health::default(), Instant::now());
            health.bodies.began(now);
            health.body_returned(ms(body_ms), true, WAIT, now);
            health.learn(
                answered(100, 500 + late_ms, Some(late_ms)),
                false,
                WAIT,
                now,
            );
            assert!(health.hedging_pays(WAIT, now), "a few calls always hedge");
            let (calls, others) = (FEW_CALLS, 0);
            health.learn(Lesson::Late { calls, others }, false, WAIT, now);
            assert_eq!(health.hedging_pays(WAIT, now), pays);
        }
    }
}
