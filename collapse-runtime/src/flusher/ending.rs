//! How a batch ended, for those who wait on it.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::Failure;

/// Where one batch's ending is announced, to any number of waiters. Every signal is set in the end,
/// even if the runtime ends first.
pub(super) type Signal<O, E> = Arc<SetOnce<Ending<O, E>>>;

pub(super) struct Ending<O, E> {
    pub(super) outcome: Outcome<O, E>,
    /// The lane's losses up to and including this batch, so that a flush that is polled late does not
    /// answer for later ones.
    pub(super) losses: Losses<E>,
}

pub(super) enum Outcome<O, E> {
    Handled(Arc<O>),
    Failed(Failure<E>),
    Abandoned,
}

/// Accepted items that were not handled.
#[derive(Debug)]
pub(super) struct Losses<E> {
    pub(super) failed: u64,
    pub(super) abandoned: u64,
    /// Why the latest of the failed ones failed.
    pub(super) cause: Option<Failure<E>>,
}

impl<E> Losses<E> {
    pub(super) const NONE: Self = Self {
        failed: 0,
        abandoned: 0,
        cause: None,
    };

    pub(super) fn any(&self) -> bool {
        self.failed + self.abandoned > 0
    }

    /// Adds a lane's losses, less the failures that a flush has already `reported`.
    pub(super) fn add(&mut self, lane: &Self, reported: u64) {
        self.abandoned += lane.abandoned;
        if lane.failed > reported {
            self.failed += lane.failed - reported;
            self.cause.clone_from(&lane.cause);
        }
    }
}

impl<E> Clone for Losses<E> {
    fn clone(&self) -> Self {
        Self {
            cause: self.cause.clone(),
            ..*self
        }
    }
}

/// An accepted item's claim on the ending of its batch.
pub(super) struct Ticket<O, E> {
    pub(super) signal: Signal<O, E>,
    pub(super) index: usize,
}

pub(super) fn announce<O, E>(signal: &Signal<O, E>, outcome: Outcome<O, E>, losses: Losses<E>) {
    let announced = signal.set(Ending { outcome, losses });
    debug_assert!(announced.is_ok(), "a batch ends once");
}
