//! One lane's state, and its decisions as plain functions of that state and the time.
//!
//! All of this runs under the lane's lock, so nothing here wakes a task or drops a user's value: such
//! things are returned instead.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::ending::{Losses, Signal, Ticket};
use super::{Failure, FlusherStats, PushError, Trigger};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// At most `capacity`, so that a full lane holds a full batch.
    pub(super) batch_size: usize,
    pub(super) capacity: usize,
    pub(super) window: Duration,
}

// In this order, so that all that a push writes shares the lock's cache line.
#[repr(C)]
pub(super) struct Queue<T, O, E> {
    /// The newest batch, until it leaves or the next item finds it full. No batch is empty.
    last: Option<Waiting<T, O, E>>,
    /// The batches ahead of `last`, oldest first. All are full.
    ahead: VecDeque<Waiting<T, O, E>>,
    limits: Limits,
    running: Option<Running<T, O, E>>,
    /// The length of the last batch to leave: the best guess at what to allocate for the next.
    likely_len: usize,
    closed: bool,
    /// Set by `abandon`, after which no attempt starts.
    abandoned: bool,
    handled: u64,
    batches: u64,
    retries: u64,
    pub(super) refused: u64,
    pub(super) losses: Losses<E>,
    /// How many of `losses.failed` a flush has reported.
    pub(super) reported: u64,
    /// Abandoned items, oldest first, until a shutdown hands them back.
    pub(super) leftovers: Vec<T>,
}

pub(super) struct Waiting<T, O, E> {
    items: Vec<T>,
    opened: Instant,
    flushed: bool,
    signal: Signal<O, E>,
}

struct Running<T, O, E> {
    len: usize,
    /// The items while they wait for a retry, where `abandon` can reach them.
    parked: Option<Vec<T>>,
    signal: Signal<O, E>,
}

/// What the lane's worker does next.
pub(super) enum Next<T> {
    Deliver(Due<T>),
    WaitUntil(Instant),
    WaitForItems,
    Stop,
}

pub(super) struct Due<T> {
    pub(super) items: Vec<T>,
    pub(super) trigger: Trigger,
    /// How long the oldest item waited.
    pub(super) waited: Duration,
    /// Producers took the room that it left at once.
    pub(super) is_crowded: bool,
}

pub(super) struct Abandoned<O, E> {
    pub(super) signals: Vec<Signal<O, E>>,
    pub(super) items: usize,
    /// Of those, the ones whose batch had not started.
    pub(super) queued: usize,
}

impl<T, O, E> Waiting<T, O, E> {
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    pub(super) fn ticket_of_last(&self) -> Ticket<O, E> {
        Ticket {
            signal: self.signal.clone(),
            index: self.len() - 1,
        }
    }
}

impl<T, O, E> Queue<T, O, E> {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            last: None,
            ahead: VecDeque::new(),
            limits,
            running: None,
            likely_len: 0,
            closed: false,
            abandoned: false,
            handled: 0,
            batches: 0,
            retries: 0,
            refused: 0,
            losses: Losses::NONE,
            reported: 0,
            leftovers: Vec::new(),
        }
    }

    /// Appends `item` and returns its batch. Reads the clock only to open one.
    pub(super) fn accept(&mut self, item: T) -> Result<&Waiting<T, O, E>, PushError<T>> {
        if self.closed {
            return Err(PushError::Closed(item));
        }
        if self.depth() == self.limits.capacity {
            return Err(PushError::Full(item));
        }
        if let Some(full) = self.last.take_if(|it| it.len() == self.limits.batch_size) {
            self.ahead.push_back(full);
        }
        let last = self.last.get_or_insert_with(|| Waiting {
            items: Vec::with_capacity(self.likely_len),
            opened: Instant::now(),
            flushed: false,
            signal: Signal::default(),
        });
        last.items.push(item);
        Ok(last)
    }

    fn depth(&self) -> usize {
        self.ahead.len() * self.limits.batch_size + self.last.as_ref().map_or(0, Waiting::len)
    }

    /// Starts the oldest batch if it is due.
    pub(super) fn next(&mut self, now: Instant) -> Next<T> {
        let deadline = |batch: &Waiting<T, O, E>| batch.opened + self.limits.window;
        let trigger = match self.ahead.front().or(self.last.as_ref()) {
            None if self.closed => return Next::Stop,
            None => return Next::WaitForItems,
            Some(batch) if batch.len() == self.limits.batch_size => Trigger::Size,
            Some(_) if self.closed => Trigger::Shutdown,
            Some(batch) if batch.flushed => Trigger::Flush,
            Some(batch) if deadline(batch) <= now => Trigger::Time,
            Some(batch) => return Next::WaitUntil(deadline(batch)),
        };
        let oldest = self.ahead.pop_front().or_else(|| self.last.take());
        let batch = oldest.expect("it has a trigger");
        self.likely_len = batch.len();
        self.batches += 1;
        self.running = Some(Running {
            len: batch.len(),
            parked: None,
            signal: batch.signal,
        });
        Next::Deliver(Due {
            items: batch.items,
            trigger,
            waited: now.saturating_duration_since(batch.opened),
            is_crowded: false,
        })
    }

    /// Keeps the running batch's items until their retry, or returns them if there is to be none.
    pub(super) fn park(&mut self, items: Vec<T>) -> Result<(), Vec<T>> {
        match &mut self.running {
            Some(running) if !self.abandoned => running.parked = Some(items),
            _ => return Err(items),
        }
        Ok(())
    }

    /// The parked items, unless they were abandoned meanwhile.
    pub(super) fn unpark(&mut self) -> Option<Vec<T>> {
        let items = self.running.as_mut()?.parked.take()?;
        self.retries += 1;
        Some(items)
    }

    /// Ends the running batch. Returns its signal, and any older cause that `failure` displaces.
    pub(super) fn finish(
        &mut self,
        failure: Option<&Failure<E>>,
    ) -> (Signal<O, E>, Option<Failure<E>>) {
        let Running { len, signal, .. } = self.running.take().expect("a batch is running");
        let Some(failure) = failure else {
            self.handled += len as u64;
            return (signal, None);
        };
        self.losses.failed += len as u64;
        (signal, self.losses.cause.replace(failure.clone()))
    }

    /// Makes all that is queued due, and returns the signal of the last batch still to end.
    pub(super) fn flush(&mut self) -> Option<Signal<O, E>> {
        if let Some(last) = &mut self.last {
            last.flushed = true;
            return Some(last.signal.clone());
        }
        self.running.as_ref().map(|running| running.signal.clone())
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    /// Gives up on every batch that the handler does not have, and on that one too if `worker_gone`.
    pub(super) fn abandon(&mut self, worker_gone: bool) -> Abandoned<O, E> {
        self.closed = true;
        self.abandoned = true;
        let queued = self.depth();
        let mut abandoned = Abandoned {
            signals: Vec::new(),
            items: queued,
            queued,
        };
        if let Some(running) = self
            .running
            .take_if(|it| worker_gone || it.parked.is_some())
        {
            abandoned.items += running.len;
            abandoned.signals.push(running.signal);
            self.leftovers.extend(running.parked.into_iter().flatten());
        }
        for batch in self.ahead.drain(..).chain(self.last.take()) {
            abandoned.signals.push(batch.signal);
            self.leftovers.extend(batch.items);
        }
        self.losses.abandoned += abandoned.items as u64;
        abandoned
    }

    pub(super) fn in_flight(&self) -> usize {
        self.running.as_ref().map_or(0, |running| running.len)
    }

    pub(super) fn add_to(&self, stats: &mut FlusherStats) {
        stats.refused += self.refused;
        stats.queue_depth += self.depth() as u64;
        stats.in_flight += self.in_flight() as u64;
        stats.handled += self.handled;
        stats.failed += self.losses.failed;
        stats.abandoned += self.losses.abandoned;
        stats.batches += self.batches;
        stats.retries += self.retries;
    }
}
