//! The batches of one lane that have not started: where each ends, and when the oldest is due.

use std::collections::VecDeque;
use std::mem;

use tokio::time::Instant;

use super::Trigger;
use super::ending::{Signal, Ticket};
use super::limits::Limits;

// In this order, so that what a push writes shares the lock's cache line.
#[repr(C)]
pub(super) struct Backlog<T, O, E> {
    /// The newest batch, until it is full or leaves. No batch is empty.
    gathering: Option<Waiting<T, O, E>>,
    /// The batches ahead of it, oldest first.
    full: VecDeque<Waiting<T, O, E>>,
    /// The number of items in `full`.
    full_items: usize,
    /// How many items the lane may hold, which is how many permits it has put into its room. It is
    /// above `queue_capacity` for as long as items or producers hold places that were taken away.
    places: usize,
    /// The length of the last batch to fill or leave: the best guess at what to allocate for the next.
    likely_len: usize,
    pub(super) limits: Limits,
}

#[repr(C)]
pub(super) struct Waiting<T, O, E> {
    pub(super) items: Vec<T>,
    weight: usize,
    pub(super) signal: Signal<O, E>,
    pub(super) opened: Instant,
    flushed: bool,
}

/// What a change to the backlog means for others.
#[derive(Clone, Copy)]
pub(super) struct News {
    /// A window has started.
    pub(super) opened: bool,
    /// How many items are in batches that have just become full.
    pub(super) filled: usize,
}

/// The state of the oldest batch.
pub(super) enum Oldest<T, O, E> {
    Due(Waiting<T, O, E>, Trigger),
    DueAt(Instant),
    None,
}

impl<T, O, E> Waiting<T, O, E> {
    pub(super) fn ticket_of_last(&self) -> Ticket<O, E> {
        Ticket::new(&self.signal, self.items.len() - 1)
    }
}

impl<T, O, E> Backlog<T, O, E> {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            gathering: None,
            full: VecDeque::new(),
            full_items: 0,
            places: limits.queue_capacity,
            likely_len: 0,
            limits,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.full_items + self.gathering_len()
    }

    pub(super) fn gathering_len(&self) -> usize {
        self.gathering.as_ref().map_or(0, |it| it.items.len())
    }

    pub(super) fn has_place(&self) -> bool {
        self.len() < self.places
    }

    /// Appends `item`, and returns what `receipt` reads from its batch. Reads the clock only to open one.
    pub(super) fn push<R>(
        &mut self,
        item: T,
        weight: usize,
        receipt: impl FnOnce(&Waiting<T, O, E>) -> R,
    ) -> (R, News) {
        let max_weight = self.limits.max_batch_weight;
        // A batch that still gathers weighs less than the limit.
        let mut filled = self.seal_if(|batch| weight > max_weight - batch.weight);
        let opened = self.gathering.is_none();
        let batch = self.gathering.get_or_insert_with(|| Waiting {
            items: Vec::with_capacity(self.likely_len),
            weight: 0,
            signal: Signal::default(),
            opened: Instant::now(),
            flushed: false,
        });
        batch.items.push(item);
        batch.weight += weight;
        let receipt = receipt(batch);
        filled += self.seal_if_full();
        (receipt, News { opened, filled })
    }

    /// Returns how many items are in a batch that the new limits make full.
    pub(super) fn set_limits(&mut self, limits: Limits) -> usize {
        self.limits = limits;
        self.seal_if_full()
    }

    fn seal_if_full(&mut self) -> usize {
        let (len, weight) = (self.limits.full_len(), self.limits.max_batch_weight);
        self.seal_if(|batch| batch.items.len() >= len || batch.weight >= weight)
    }

    /// Ends the gathering batch if it `is_full`, and returns how many items that seals.
    fn seal_if(&mut self, is_full: impl FnOnce(&Waiting<T, O, E>) -> bool) -> usize {
        let Some(batch) = self.gathering.take_if(|batch| is_full(batch)) else {
            return 0;
        };
        let len = batch.items.len();
        self.full_items += len;
        self.likely_len = len;
        self.full.push_back(batch);
        len
    }

    /// Takes the oldest batch if it is due.
    pub(super) fn pop_due(&mut self, now: Instant, closed: bool) -> Oldest<T, O, E> {
        if let Some(batch) = self.full.pop_front() {
            self.full_items -= batch.items.len();
            return Oldest::Due(batch, Trigger::Size);
        }
        let Some(batch) = self.gathering.take() else {
            return Oldest::None;
        };
        let deadline = batch.opened + self.limits.window;
        let trigger = if closed {
            Trigger::Shutdown
        } else if batch.flushed {
            Trigger::Flush
        } else if deadline <= now {
            Trigger::Time
        } else {
            self.gathering = Some(batch);
            return Oldest::DueAt(deadline);
        };
        self.likely_len = batch.items.len();
        Oldest::Due(batch, trigger)
    }

    /// Moves the number of places towards `queue_capacity`, and returns how many permits the room is
    /// owed. `freed` places have just been left. `take_back` removes up to so many permits from the
    /// room, and says how many it found.
    pub(super) fn settle_places(
        &mut self,
        freed: usize,
        take_back: impl FnOnce(usize) -> usize,
    ) -> usize {
        let capacity = self.limits.queue_capacity;
        if self.places <= capacity {
            return freed + (capacity - mem::replace(&mut self.places, capacity));
        }
        let withheld = freed.min(self.places - capacity);
        self.places -= withheld;
        self.places -= take_back(self.places - capacity.max(self.len()));
        freed - withheld
    }

    /// Makes every batch due, and returns the signal of the newest.
    pub(super) fn flush(&mut self) -> Option<Signal<O, E>> {
        let newest = self.gathering.as_mut().or(self.full.back_mut())?;
        newest.flushed = true;
        Some(newest.signal.clone())
    }

    /// Takes every batch, oldest first.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Waiting<T, O, E>> {
        self.full_items = 0;
        self.full.drain(..).chain(self.gathering.take())
    }
}
