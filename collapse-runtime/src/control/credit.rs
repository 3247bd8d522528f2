//! Whether batches are worth sending.
//!
//! A batch earns the calls that it answers, and pays for the backend's time, counted in bodies. In
//! debt, batching is *suspended*: calls run their bodies, which pay the debt off. Then one batch of
//! one key, a *probe*, tries again. So waste is a small share of the work, whatever causes it.

use std::time::{Duration, Instant};

use super::on;
use super::tuning::{ALLOWANCE, FADING, GREATEST_LOSS, LONGEST_PAUSE, REPAYMENT};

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
    is_probing: bool,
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
    pub(super) fn allows_a_batch(&self, max_wait: Duration, now: Instant) -> bool {
        self.suspension.is_none_or(|suspension| {
            let Suspension {
                began,
                last_try,
                is_probing,
            } = suspension;
            // Pauses double, so that a short fault ends soon however costly it was.
            let pause = match is_probing || !on("doubling") {
                true => LONGEST_PAUSE,
                false => (last_try - began).clamp(max_wait.min(LONGEST_PAUSE), LONGEST_PAUSE),
            };
            (self.balance >= 0.0 && !is_probing) || (now >= last_try + pause && on("longest_pause"))
        })
    }

    pub(super) fn probe_sent(&mut self, now: Instant) {
        if let Some(suspension) = &mut self.suspension {
            (suspension.last_try, suspension.is_probing) = (now, true);
            self.balance = 0.0;
        }
    }

    /// A batch has ended, and has saved the backend the work of `gain` bodies, or wasted it.
    pub(super) fn settle(&mut self, gain: f64, is_probe: bool, now: Instant) {
        match &mut self.suspension {
            None => {
                if on("fading") {
                    self.balance -= (self.balance - ALLOWANCE) * super::knob("fade", FADING);
                }
                self.balance += gain;
                self.suspension = (self.balance < 0.0).then_some(Suspension {
                    began: now,
                    last_try: now,
                    is_probing: false,
                });
            }
            // Batches from before the suspension are no news.
            Some(_) if !is_probe => {}
            Some(_) if gain >= 0.0 => *self = Self::FIRST,
            Some(suspension) => (self.balance, suspension.is_probing) = (gain, false),
        }
    }

    /// A body has ended.
    pub(super) fn repay(&mut self) {
        if self.is_suspended() && on("repayment") {
            self.balance += super::knob("repay", REPAYMENT);
        }
    }
}
