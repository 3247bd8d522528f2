//! How a batch ended, for those who wait on it.
//!
//! Items that are sent again apart from the rest of their batch get a new signal, which the old one
//! points to. Whoever waits follows the signals until one tells a fate.

use std::slice;
use std::sync::Arc;

use tokio::sync::SetOnce;

use super::Failure;

/// Where the ending of a batch, or of a part of one, is announced to any number of waiters. Every
/// signal is set in the end, even if the runtime ends first.
pub(super) type Signal<O, E> = Arc<SetOnce<Ending<O, E>>>;

pub(super) struct Ending<O, E> {
    outcome: Outcome<O, E>,
    /// The lane's losses up to and including these items, so that a flush that is polled late does not
    /// answer for later ones.
    losses: Losses<E>,
}

pub(super) enum Outcome<O, E> {
    Shared(Fate<O, E>),
    /// The handler rejected some of the items.
    ByItem(Vec<Fate<O, E>>),
    Halved {
        first_len: usize,
        halves: [Signal<O, E>; 2],
    },
}

pub(super) enum Fate<O, E> {
    Handled(Arc<O>),
    Failed(Failure<E>),
    Abandoned,
    SentAgain(Ticket<O, E>),
}

impl<O, E> Outcome<O, E> {
    pub(super) fn fates(&self) -> &[Fate<O, E>] {
        match self {
            Self::Shared(fate) => slice::from_ref(fate),
            Self::ByItem(fates) => fates,
            Self::Halved { .. } => &[],
        }
    }

    /// Counts those of its `len` items.
    pub(super) fn handled_and_failed(&self, len: usize) -> (usize, usize) {
        let items_per_fate = if let Self::Shared(_) = self { len } else { 1 };
        let count = |is_counted: fn(&&Fate<O, E>) -> bool| {
            self.fates().iter().filter(is_counted).count() * items_per_fate
        };
        (
            count(|fate| matches!(fate, Fate::Handled(_))),
            count(|fate| matches!(fate, Fate::Failed(_))),
        )
    }

    fn fate_of(&self, index: usize) -> Fate<O, E> {
        match self {
            Self::Shared(fate) => fate.clone(),
            Self::ByItem(fates) => fates[index].clone(),
            Self::Halved { first_len, halves } => {
                let [first, second] = halves;
                Fate::SentAgain(match index.checked_sub(*first_len) {
                    None => Ticket::new(first, index),
                    Some(index) => Ticket::new(second, index),
                })
            }
        }
    }

    /// The signal of the part that will end last, if any items were sent again.
    fn last_part(&self) -> Option<&Signal<O, E>> {
        if let Self::Halved { halves, .. } = self {
            return halves.last();
        }
        self.fates().iter().find_map(|fate| match fate {
            Fate::SentAgain(ticket) => Some(&ticket.signal),
            _ => None,
        })
    }
}

impl<O, E> Fate<O, E> {
    pub(super) fn failure(&self) -> Option<&Failure<E>> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

impl<O, E> Clone for Fate<O, E> {
    fn clone(&self) -> Self {
        match self {
            Self::Handled(output) => Self::Handled(Arc::clone(output)),
            Self::Failed(failure) => Self::Failed(failure.clone()),
            Self::Abandoned => Self::Abandoned,
            Self::SentAgain(Ticket { signal, index }) => {
                Self::SentAgain(Ticket::new(signal, *index))
            }
        }
    }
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

/// An accepted item's claim on the ending of its batch or part.
pub(super) struct Ticket<O, E> {
    signal: Signal<O, E>,
    pub(super) index: usize,
}

impl<O, E> Ticket<O, E> {
    pub(super) fn new(signal: &Signal<O, E>, index: usize) -> Self {
        let signal = Arc::clone(signal);
        Self { signal, index }
    }

    pub(super) async fn fate(&self) -> Fate<O, E> {
        self.signal.wait().await.outcome.fate_of(self.index)
    }
}

/// Waits until all the items behind `signal` have ended, and gives their lane's losses by then.
pub(super) async fn losses_after<O, E>(mut signal: &Signal<O, E>) -> &Losses<E> {
    loop {
        let ending = signal.wait().await;
        match ending.outcome.last_part() {
            Some(part) => signal = part,
            None => return &ending.losses,
        }
    }
}

pub(super) fn announce<O, E>(signal: &Signal<O, E>, outcome: Outcome<O, E>, losses: Losses<E>) {
    let announced = signal.set(Ending { outcome, losses });
    debug_assert!(announced.is_ok(), "a batch ends once");
}
