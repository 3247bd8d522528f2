//! All that is known of the backend of one scope, or of a whole function.

use std::time::{Duration, Instant};

use super::credit::Credit;
use super::limit::Limit;
use super::times::Times;
use super::tuning::{CHANCE, FIRST_BODIES, HARMLESS_QUEUE, IMPATIENCE, LATE_PENALTY};

/// What became of one call of the batch function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lesson {
    pub(crate) began: Instant,
    pub(crate) keys: usize,
    pub(crate) ending: Ending,
    pub(crate) is_probe: bool,
    /// Its callers were kept from their bodies beyond `max_wait`.
    pub(crate) was_awaited_longer: bool,
}

impl Lesson {
    pub(crate) fn of(began: Instant, keys: usize, ending: Ending) -> Self {
        Self {
            began,
            keys,
            ending,
            is_probe: false,
            was_awaited_longer: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    /// It answered this many of the calls that were waiting, and left the others to their bodies.
    Replied { answered: usize, unanswered: usize },
    /// It returned an error, or panicked.
    Failed,
    /// It seemed hung, or its callers all left.
    Dropped,
}

/// What became of one run of the body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Body {
    pub(crate) began: Instant,
    pub(crate) role: Role,
    /// `None` if it was dropped.
    pub(crate) is_ok: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// It ran in place of a batch that was too small to send, and took no slot.
    StandIn,
    /// It took a slot. At least half were in use if it `is_near_limit`.
    Fallback { is_near_limit: bool },
}

/// What the decisions about a scope's batches depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Conditions {
    /// No batch is sent, except probes.
    pub(crate) is_suspended: bool,
    /// The backend has a standing queue.
    pub(crate) is_congested: bool,
    /// Waiting beyond `max_wait` has not lately made callers late.
    pub(crate) is_patient: bool,
    /// What bodies have been taking.
    pub(crate) body_time: Duration,
    /// What batches have been taking.
    pub(crate) batch_time: Duration,
}

impl Conditions {
    /// A batch is not late before it has had this long, since no body would beat it. A probe always
    /// gets it, or on a slow backend none could ever succeed.
    pub(crate) fn patience(&self, is_probe: bool) -> Duration {
        self.body_time * CHANCE * u32::from(self.is_patient || is_probe)
    }

    /// How long an attempt may run before it seems hung, when `hangs` earlier ones have.
    pub(crate) fn time_to_hang(&self, max_wait: Duration, hangs: u8) -> Duration {
        let usual = max_wait.max(self.body_time.max(self.batch_time) * CHANCE);
        usual * CHANCE.pow(u32::from(hangs.min(8)) + 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub(super) credit: Credit,
    pub(super) limit: Limit,
    pub(super) times: Times,
    bodies_seen: usize,
    impatient_until: Option<Instant>,
}

impl Level {
    pub(super) fn new() -> Self {
        Self {
            credit: Credit::FIRST,
            limit: Limit::FIRST,
            times: Times::default(),
            bodies_seen: 0,
            impatient_until: None,
        }
    }

    /// A scope that meets its first trouble starts from what its function knows.
    pub(super) fn for_a_scope(&self) -> Self {
        Self {
            credit: self.credit.for_a_scope(),
            limit: self.limit.for_a_scope(),
            ..*self
        }
    }

    pub(super) fn conditions(&self, max_wait: Duration, now: Instant) -> Conditions {
        let is_patient = self.bodies_seen >= FIRST_BODIES
            && self.impatient_until.is_none_or(|until| now >= until);
        Conditions {
            is_suspended: self.credit.is_suspended(),
            is_congested: self.limit.is_congested(),
            is_patient,
            body_time: self.times.body(max_wait),
            batch_time: self.times.batch(),
        }
    }

    /// How many bodies' work the batch has saved the backend. Waste is below zero.
    pub(super) fn gain(&self, lesson: &Lesson, max_wait: Duration, now: Instant) -> f64 {
        let took = now - lesson.began;
        let excess = match self.bodies_seen < FIRST_BODIES {
            true => 0.0,
            false => self.times.excess(lesson.keys, lesson.began, took, max_wait),
        };
        let cost = 1.0 + excess;
        match lesson.ending {
            Ending::Replied { answered, .. } => answered as f64 - cost,
            // Its callers would have sent their own queries, and left those too.
            Ending::Dropped if took < max_wait.mul_f64(HARMLESS_QUEUE) && !lesson.is_probe => {
                -excess
            }
            _ if took < max_wait / 2 => -cost,
            _ => -cost * LATE_PENALTY,
        }
    }

    /// The credit falls by `greatest_loss` at most.
    pub(super) fn learn(
        &mut self,
        lesson: &Lesson,
        gain: f64,
        greatest_loss: f64,
        max_wait: Duration,
        now: Instant,
    ) {
        let took = now - lesson.began;
        // The more of the backend's time a probe wastes, the rarer they must be.
        let wasted = self.times.body(max_wait).mul_f64((-gain).max(0.0));
        let pause = if lesson.is_probe {
            wasted.max(max_wait)
        } else {
            max_wait
        };
        self.credit
            .settle(gain.max(-greatest_loss), lesson.is_probe, pause, now);
        if matches!(lesson.ending, Ending::Replied { .. }) {
            self.note_reply(took, max_wait, now);
            self.times.note_batch(lesson.keys, lesson.began, took);
        }
        let answered_all = matches!(lesson.ending, Ending::Replied { unanswered: 0, .. });
        match (answered_all, lesson.was_awaited_longer) {
            (false, true) => self.impatient_until = Some(now + took * IMPATIENCE),
            // Its callers found no slot, or they would have left. So batches are needed, and work.
            (true, false) if took > max_wait => self.impatient_until = None,
            _ => {}
        }
    }

    pub(super) fn body_ended(&mut self, body: &Body, max_wait: Duration, now: Instant) {
        let took = now - body.began;
        self.bodies_seen = self.bodies_seen.saturating_add(1);
        let is_quick = self.times.is_quick(took, max_wait);
        if !is_quick && self.limit.is_at_its_lowest() {
            self.times.expect_slower(took, max_wait);
        }
        if body.role != Role::StandIn {
            self.limit.body_ended();
        }
        let Some(is_ok) = body.is_ok else {
            // One that was dropped shows only that the backend takes at least this long.
            if !is_quick {
                self.note_reply(took, max_wait, now);
            }
            return;
        };
        if is_ok || !self.times.is_instant(took) {
            self.note_reply(took, max_wait, now);
            self.times.note_body(body.began, took, max_wait);
        } else {
            self.limit.note_reply(body.began, true, now);
        }
        if matches!(
            body.role,
            Role::Fallback {
                is_near_limit: true
            }
        ) {
            self.limit.raise(body.began);
        }
    }

    pub(super) fn review(&mut self, max_wait: Duration, now: Instant) {
        self.limit.review(self.times.round(max_wait), now);
    }

    fn note_reply(&mut self, took: Duration, max_wait: Duration, now: Instant) {
        let is_quick = self.times.is_quick(took, max_wait);
        self.limit.note_reply(now - took, is_quick, now);
        self.review(max_wait, now);
    }
}
