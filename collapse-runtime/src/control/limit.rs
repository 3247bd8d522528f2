//! How many bodies may run at once.
//!
//! Bodies must not fill the backend's queue, or batches would be late behind them and add more bodies.
//! Such a queue makes every reply slow, where a slow key or bad luck makes only some. So the limit
//! halves after a *round* with no quick reply, and otherwise rises with each body that it held back.

use std::time::{Duration, Instant};

use super::tuning::{FIRST_LIMIT, LOWEST_LIMIT, SEVERAL};

#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    slots: f64,
    /// The bodies that have taken a slot and not ended.
    running: usize,
    /// Since when a quick reply has been awaited.
    round_began: Option<Instant>,
    /// The replies since then.
    slow_replies: usize,
    /// The last round had no quick reply, and none has come since.
    is_congested: bool,
    /// When the youngest query with a quick reply began. Any that began before it met no long queue.
    last_unqueued: Option<Instant>,
}

impl Limit {
    pub(super) const FIRST: Self = Self {
        slots: FIRST_LIMIT as f64,
        running: 0,
        round_began: None,
        slow_replies: 0,
        is_congested: false,
        last_unqueued: None,
    };

    pub(super) fn for_a_scope(&self) -> Self {
        Self {
            slots: self.slots,
            ..Self::FIRST
        }
    }

    pub(super) fn slots(&self) -> usize {
        self.slots as usize
    }

    /// The limit for bodies whose slots have not lapsed. Under congestion the others are most likely
    /// still in the backend's queue, and so count too.
    pub(super) fn slots_now(&self) -> usize {
        match self.is_congested && self.running > self.slots() {
            true => LOWEST_LIMIT as usize,
            false => self.slots(),
        }
    }

    pub(super) fn is_congested(&self) -> bool {
        self.is_congested
    }

    /// Whether so few bodies run that they cannot be the cause of a queue.
    pub(super) fn is_at_its_lowest(&self) -> bool {
        self.slots <= LOWEST_LIMIT && self.running as f64 <= LOWEST_LIMIT
    }

    pub(super) fn body_began(&mut self, now: Instant) {
        self.running += 1;
        self.round_began.get_or_insert(now);
    }

    pub(super) fn body_ended(&mut self) {
        self.running -= 1;
    }

    /// A body has returned that took one of the last free slots.
    pub(super) fn raise(&mut self, began: Instant) {
        if self.last_unqueued >= Some(began) {
            self.slots += 1.0;
        }
    }

    pub(super) fn note_reply(&mut self, began: Instant, is_quick: bool, now: Instant) {
        if is_quick {
            self.last_unqueued = self.last_unqueued.max(Some(began));
            (self.is_congested, self.slow_replies) = (false, 0);
            self.round_began = (self.running > 0).then_some(now);
            // A low limit that nothing uses is left from an old fault.
            if self.running == 0 && self.slots() < FIRST_LIMIT {
                self.slots += 1.0;
            }
        } else {
            self.slow_replies += 1;
            self.round_began.get_or_insert(now);
        }
    }

    /// Ends a round that has lasted for `round`. Nothing need have replied: the backend may have stalled.
    pub(super) fn review(&mut self, round: Duration, now: Instant) {
        let is_more_than_chance = self.slow_replies + self.running >= SEVERAL;
        if is_more_than_chance && self.round_began.is_some_and(|began| now >= began + round) {
            // Until so few run, the last cut has had no chance to help.
            if self.running <= self.slots() {
                self.slots = (self.slots / 2.0).max(LOWEST_LIMIT);
            }
            self.is_congested = true;
            self.round_began = (self.running > 0).then_some(now);
        }
    }
}
