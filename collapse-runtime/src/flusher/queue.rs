//! One lane's state, and its decisions as plain functions of that state and the time.
//!
//! All of this runs under the lane's lock, so nothing here wakes a task or drops a user's value: such
//! things are returned instead.

use std::time::Duration;

use tokio::time::Instant;

use super::backlog::{Backlog, News, Oldest, Waiting};
use super::ending::{Fate, Losses, Outcome, Signal};
use super::limits::Retries;
use super::{Failure, FlusherStats, PushError, Trigger};

// The backlog comes first, to share the lock's cache line.
#[repr(C)]
pub(super) struct Queue<T, O, E> {
    pub(super) backlog: Backlog<T, O, E>,
    closed: bool,
    /// Set by `abandon`, after which no attempt starts.
    abandoned: bool,
    running: Option<Running<O, E>>,
    /// What is left of the batch that has started, where `abandon` can reach it. The last goes next,
    /// and all go before the backlog.
    parked: Vec<Part<T, O, E>>,
    handled: u64,
    batches: u64,
    retries: u64,
    splits: u64,
    pub(super) refused: u64,
    pub(super) losses: Losses<E>,
    /// How many of `losses.failed` a flush has reported.
    pub(super) reported: u64,
    /// Abandoned items, oldest first, until a shutdown hands them back.
    pub(super) leftovers: Vec<T>,
}

/// The items that the worker has: a whole batch, or a part.
struct Running<O, E> {
    len: usize,
    signal: Signal<O, E>,
}

/// Items that wait for another attempt: a batch, a half, or those that the handler rejected.
pub(super) struct Part<T, O, E> {
    pub(super) items: Vec<T>,
    pub(super) signal: Signal<O, E>,
    /// How many retries these items have had, counting the attempt that they wait for if it is one.
    pub(super) retried: u32,
    /// The first attempt at a half is not.
    pub(super) is_retry: bool,
}

/// One call of the handler.
pub(super) struct Attempt<T> {
    pub(super) items: Vec<T>,
    /// As in [`Part`].
    pub(super) retried: u32,
    /// Those in force as it starts.
    pub(super) retries: Retries,
}

/// What the lane's worker does next.
pub(super) enum Next<T> {
    Deliver(Due<T>),
    WaitUntil(Instant),
    WaitForItems,
    Stop,
}

pub(super) struct Due<T> {
    pub(super) first: Attempt<T>,
    pub(super) trigger: Trigger,
    /// How long the oldest item waited.
    pub(super) waited: Duration,
    /// Producers took the room that it left at once.
    pub(super) is_crowded: bool,
}

pub(super) struct Abandoned<O, E> {
    pub(super) signals: Vec<Signal<O, E>>,
    pub(super) items: usize,
    /// Of those, the ones in full batches that had not started.
    pub(super) full: usize,
    /// And the ones in the batch that was gathering.
    pub(super) gathering: usize,
}

impl<T, O, E> Queue<T, O, E> {
    pub(super) fn new(backlog: Backlog<T, O, E>) -> Self {
        Self {
            backlog,
            closed: false,
            abandoned: false,
            running: None,
            parked: Vec::new(),
            handled: 0,
            batches: 0,
            retries: 0,
            splits: 0,
            refused: 0,
            losses: Losses::NONE,
            reported: 0,
            leftovers: Vec::new(),
        }
    }

    /// Appends `item`, and returns what `receipt` reads from its batch.
    pub(super) fn accept<R>(
        &mut self,
        item: T,
        weight: usize,
        receipt: impl FnOnce(&Waiting<T, O, E>) -> R,
    ) -> Result<(R, News), PushError<T>> {
        if self.closed {
            Err(PushError::Closed(item))
        } else if self.backlog.has_place() {
            Ok(self.backlog.push(item, weight, receipt))
        } else {
            Err(PushError::Full(item))
        }
    }

    /// Starts the oldest batch if it is due.
    pub(super) fn next(&mut self, now: Instant) -> Next<T> {
        let (batch, trigger) = match self.backlog.pop_due(now, self.closed) {
            Oldest::Due(batch, trigger) => (batch, trigger),
            Oldest::DueAt(deadline) => return Next::WaitUntil(deadline),
            Oldest::None if self.closed => return Next::Stop,
            Oldest::None => return Next::WaitForItems,
        };
        self.batches += 1;
        Next::Deliver(Due {
            first: self.start(batch.items, batch.signal, 0),
            trigger,
            waited: now.saturating_duration_since(batch.opened),
            is_crowded: false,
        })
    }

    fn start(&mut self, items: Vec<T>, signal: Signal<O, E>, retried: u32) -> Attempt<T> {
        let len = items.len();
        self.running = Some(Running { len, signal });
        Attempt {
            items,
            retried,
            retries: self.backlog.limits.retries,
        }
    }

    /// Keeps all the running items for a retry, or returns them if there is to be none. They keep their
    /// signal, so that retries without end take no memory.
    pub(super) fn park(&mut self, items: Vec<T>, retried: u32) -> Result<(), Vec<T>> {
        let Some(Running { signal, .. }) = self.running.take_if(|_| !self.abandoned) else {
            return Err(items);
        };
        self.parked.push(Part {
            items,
            signal,
            retried,
            is_retry: true,
        });
        Ok(())
    }

    /// Keeps `parts` of the running items for attempts of their own, in this order, or returns them if
    /// there are to be none. The attempt that they come from is still to `finish`.
    pub(super) fn park_parts<const N: usize>(
        &mut self,
        parts: [Part<T, O, E>; N],
    ) -> Result<(), [Part<T, O, E>; N]> {
        let Some(running) = self.running.as_mut().filter(|_| !self.abandoned) else {
            return Err(parts);
        };
        running.len -= parts.iter().map(|part| part.items.len()).sum::<usize>();
        self.parked.extend(parts.into_iter().rev());
        Ok(())
    }

    /// Starts the next parked part, if there is one, and says whether that is a retry.
    pub(super) fn unpark(&mut self) -> Option<(Attempt<T>, bool)> {
        let part = self.parked.pop()?;
        self.retries += u64::from(part.is_retry);
        let attempt = self.start(part.items, part.signal, part.retried);
        Some((attempt, part.is_retry))
    }

    /// Ends the running attempt. Returns its signal, and any older cause that a failure displaces.
    pub(super) fn finish(&mut self, outcome: &Outcome<O, E>) -> (Signal<O, E>, Option<Failure<E>>) {
        let Running { len, signal } = self.running.take().expect("an attempt is running");
        let (handled, failed) = outcome.handled_and_failed(len);
        self.handled += handled as u64;
        self.losses.failed += failed as u64;
        self.splits += u64::from(matches!(outcome, Outcome::Halved { .. }));
        let cause = outcome.fates().iter().rev().find_map(Fate::failure);
        let displaced = cause.and_then(|cause| self.losses.cause.replace(cause.clone()));
        (signal, displaced)
    }

    /// Makes all that is queued due, and returns the signal of the last items still to end.
    pub(super) fn flush(&mut self) -> Option<Signal<O, E>> {
        let parked = self.parked.first().map(|part| &part.signal);
        let started = parked.or(self.running.as_ref().map(|running| &running.signal));
        self.backlog.flush().or_else(|| started.cloned())
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    /// Gives up on every item that the worker does not have, and on those too if `worker_gone`.
    pub(super) fn abandon(&mut self, worker_gone: bool) -> Abandoned<O, E> {
        self.closed = true;
        self.abandoned = true;
        let gathering = self.backlog.gathering_len();
        let mut abandoned = Abandoned {
            signals: Vec::new(),
            items: 0,
            full: self.backlog.len() - gathering,
            gathering,
        };
        if let Some(running) = self.running.take_if(|_| worker_gone) {
            abandoned.items += running.len;
            abandoned.signals.push(running.signal);
        }
        let parked = self.parked.drain(..).rev().map(|it| (it.items, it.signal));
        let queued = self.backlog.drain().map(|it| (it.items, it.signal));
        for (items, signal) in parked.chain(queued) {
            abandoned.items += items.len();
            abandoned.signals.push(signal);
            self.leftovers.extend(items);
        }
        self.losses.abandoned += abandoned.items as u64;
        abandoned
    }

    pub(super) fn in_flight(&self) -> usize {
        let parked: usize = self.parked.iter().map(|part| part.items.len()).sum();
        parked + self.running.as_ref().map_or(0, |running| running.len)
    }

    pub(super) fn add_to(&self, stats: &mut FlusherStats) {
        stats.refused += self.refused;
        stats.queue_depth += self.backlog.len() as u64;
        stats.in_flight += self.in_flight() as u64;
        stats.handled += self.handled;
        stats.failed += self.losses.failed;
        stats.abandoned += self.losses.abandoned;
        stats.batches += self.batches;
        stats.retries += self.retries;
        stats.splits += self.splits;
    }
}
