//! Whether batches are worth sending.
//!
//! A batch earns the calls that it answers, and pays for the backend's time, counted in bodies. When
//! the credit runs out, batching is *suspended*, and calls run their bodies. After a pause, one batch
//! of one key, a *probe*, tries again.

use std::time::{Duration, Instant};

use super::tuning::{ALLOWANCE, FADING, GREATEST_LOSS, LONGEST_PAUSE};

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
pub(super) enum Credit {
    Balance(f64),
    Suspended { since: Instant, next_probe: Instant },
}

impl Credit {
    pub(super) const FIRST: Self = Self::Balance(ALLOWANCE);

    /// What a scope starts with: the merit of its function, and none of its losses.
    pub(super) fn for_a_scope(self) -> Self {
        match self {
            Self::Balance(balance) => Self::Balance(balance.max(ALLOWANCE)),
            Self::Suspended { .. } => Self::FIRST,
        }
    }

    pub(super) fn is_suspended(self) -> bool {
        matches!(self, Self::Suspended { .. })
    }

    /// Whether it has lost less than a query, so that forgetting it forgives little.
    pub(super) fn is_whole(self) -> bool {
        matches!(self, Self::Balance(balance) if balance > ALLOWANCE - 1.0)
    }

    /// The most that one batch may cost a scope. Its function loses [`GREATEST_LOSS`] at most.
    pub(super) fn greatest_loss_of_a_scope(self) -> f64 {
        match self {
            Self::Balance(balance) => GREATEST_LOSS.max(balance / 2.0),
            Self::Suspended { .. } => GREATEST_LOSS,
        }
    }

    /// Whether a batch may leave, if only as a probe.
    pub(super) fn allows_a_batch(self, now: Instant) -> bool {
        !matches!(self, Self::Suspended { next_probe, .. } if now < next_probe)
    }

    /// The probe may hang, so the next does not wait for its end, but comes after `pause` at the soonest.
    pub(super) fn probe_sent(&mut self, pause: Duration, now: Instant) {
        if let Self::Suspended { since, .. } = *self {
            *self = Self::suspended(since, pause, now);
        }
    }

    /// A batch has saved the backend the work of `gain` bodies, or below zero has wasted it. Should
    /// batching be suspended now, the next probe comes after `pause` at the soonest.
    pub(super) fn settle(&mut self, gain: f64, is_probe: bool, pause: Duration, now: Instant) {
        let since = match *self {
            Self::Balance(old) => {
                let balance = old + (ALLOWANCE - old) * FADING + gain;
                if balance >= 0.0 {
                    return *self = Self::Balance(balance);
                }
                now
            }
            // A batch from before the suspension is no news.
            Self::Suspended { .. } if !is_probe => return,
            Self::Suspended { .. } if gain >= 0.0 => return *self = Self::FIRST,
            Self::Suspended { since, .. } => since,
        };
        *self = Self::suspended(since, pause, now);
    }

    /// Pauses double, so that a short fault ends soon and a long one costs little.
    fn suspended(since: Instant, least_pause: Duration, now: Instant) -> Self {
        let next_probe = now + least_pause.max(now - since).min(LONGEST_PAUSE);
        Self::Suspended { since, next_probe }
    }
}
