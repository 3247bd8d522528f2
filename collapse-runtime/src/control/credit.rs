//! Whether batches are worth sending.
//!
//! A batch earns the calls that it answers, and pays for the backend's time, counted in bodies. In
//! debt, batching is *suspended*: calls run their bodies, which pay the debt off. Then one batch of
//! one key, a *probe*, tries again. So waste is a small share of the work, whatever causes it.

use std::time::{Duration, Instant};

use super::on;
use super::tuning::{ALLOWANCE, FADING, GREATEST_LOSS, LONGEST_PAUSE, PAUSE_IN_NEED, REPAYMENT};

/// What becomes of the next batch to open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Admission {
    Send,
    /// Its callers go to the body. Those that find no slot wait in it for batching to resume.
    Withhold,
    /// It leaves with its first key, to find out whether batches work again.
    Probe,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Credit {
    balance: f64,
    suspension: Option<Suspension>,
}

#[derive(Clone, Copy, Debug)]
struct Suspension {
    began: Instant,
    /// When it began, or when the last probe was sent.
    last_try: Instant,
    /// How long after that the next is sent, even in debt. `None` while a probe is on its way.
    pause: Option<Duration>,
    /// Bodies have come near their limit since then.
    is_in_need: bool,
}

impl Credit {
    pub(super) const FIRST: Self = Self {
        balance: ALLOWANCE,
        suspension: None,
    };

    /// What a scope starts with: the merit of its function, and none of its debt.
    pub(super) fn for_a_scope(&self) -> Self {
        Self {
            balance: self.balance.max(ALLOWANCE),
            suspension: None,
        }
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspension.is_some()
    }

    /// The gain that a scope or a function is given for a batch. A probe is charged in full.
    pub(super) fn cushion(&self, gain: f64, is_for_a_scope: bool) -> f64 {
        match (self.is_suspended(), is_for_a_scope && on("scope_half")) {
            (true, _) => gain,
            _ if !on("cushion") => gain,
            (false, true) => gain.max(-GREATEST_LOSS.max(self.balance / 2.0)),
            (false, false) => gain.max(-GREATEST_LOSS),
        }
    }

    /// Whether it has lost less than a query, so that forgetting it forgives little.
    pub(super) fn is_whole(&self) -> bool {
        self.balance > ALLOWANCE - 1.0 && !self.is_suspended()
    }

    /// Whether a batch may leave, if only as a probe.
    pub(super) fn allows_a_batch(&self, now: Instant) -> bool {
        self.suspension.is_none_or(|suspension| {
            let longest = match suspension.is_in_need || !on("need") {
                true => PAUSE_IN_NEED,
                false => LONGEST_PAUSE,
            };
            let pause = suspension.pause.unwrap_or(longest).min(longest);
            let is_paid_off = self.balance >= 0.0 && suspension.pause.is_some();
            is_paid_off || (now >= suspension.last_try + pause && on("pause"))
        })
    }

    pub(super) fn probe_sent(&mut self, now: Instant) {
        if let Some(suspension) = &mut self.suspension {
            (suspension.last_try, suspension.pause) = (now, None);
            (suspension.is_in_need, self.balance) = (false, 0.0);
        }
    }

    /// A batch has ended, and has saved the backend the work of `gain` bodies, or wasted it.
    pub(super) fn settle(
        &mut self,
        gain: f64,
        is_probe: bool,
        least_pause: Duration,
        now: Instant,
    ) {
        match &mut self.suspension {
            None => {
                if on("fading") {
                    self.balance += (ALLOWANCE - self.balance) * FADING;
                }
                self.balance += gain;
                self.suspension = (self.balance < 0.0).then_some(Suspension {
                    began: now,
                    last_try: now,
                    pause: Some(least_pause),
                    is_in_need: false,
                });
            }
            // Batches from before the suspension are no news.
            Some(_) if !is_probe => {}
            Some(_) if gain >= 0.0 => *self = Self::FIRST,
            Some(suspension) => {
                // Pauses double, so that a short fault ends soon and a long one costs little.
                suspension.pause = Some(least_pause.max(now - suspension.began));
                self.balance = gain;
            }
        }
    }

    /// A body has ended.
    pub(super) fn repay(&mut self, was_near_limit: bool) {
        if let Some(suspension) = &mut self.suspension {
            if on("repayment") {
                self.balance += REPAYMENT;
            }
            suspension.is_in_need |= was_near_limit;
        }
    }
}
