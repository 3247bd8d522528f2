//! Which items form a batch, and when it starts. Pure: it has no clock, lock, waker or user code.
//!
//! Items wait in one queue, in order of arrival. They leave it by [`Machine::withdraw`] or in a
//! batch from [`Machine::gather`], and the machine then forgets them. So it cannot send one again,
//! and it has no way to speak of a batch that has started, except to hear that it has ended.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::queue::{Queue, Ticket};
use crate::config::Limits;
use crate::gather::{self, Load, MAX_YIELDING};

/// With one batch at a time, each commit gathers all that arrived during the last.
const DEFAULT_MAX_CONCURRENT_BATCHES: usize = 1;

/// `E` is an entry, which is an item with whatever travels with it. `W` is a writer. Both hold the
/// user's values, so every method gives back those that it is done with, to drop outside the lock.
pub(super) struct Machine<E, W> {
    queue: Queue<Queued<E>>,
    /// The sum over `queue`. Wider than a weight, so that it cannot overflow.
    queued_weight: u128,
    /// Every item before this one has been reported as overdue.
    first_in_time: Ticket,
    /// `Some` exactly while `queue` has items. Their callers borrow the instance that this copies,
    /// so until they have all gone no other instance can take its address, and with it this scope.
    writer: Option<W>,
    /// Each batch asks for a new writer, or a queue that never empties would keep its first for ever.
    is_writer_fresh: bool,
    /// Items that were handed back for the body, and whose callers left before it began.
    orphans: VecDeque<(E, W)>,
    /// The task that will run the next batch. It holds that batch's slot.
    gatherer: Option<Gatherer>,
    in_flight: usize,
    load: Load,
    is_runtime_gone: bool,
}

struct Queued<E> {
    entry: E,
    weight: usize,
    arrived: Instant,
}

struct Gatherer {
    since: Instant,
    /// The next ticket when it last yielded.
    seen: Option<Ticket>,
}

/// What the gatherer does next.
pub(super) enum Gathered<E, W> {
    /// Let the callers that are ready join, and ask again.
    Yield,
    /// End: the items that it came for were withdrawn.
    Nothing,
    Batch(Batch<E, W>),
}

pub(super) struct Batch<E, W> {
    pub(super) entries: Vec<E>,
    pub(super) writer: W,
    /// How long its oldest item waited. `None` for an orphan, which was in a batch before.
    pub(super) waited: Option<Duration>,
}

/// What must follow from the events so far.
pub(super) struct Plan {
    /// Spawn a task that calls [`Machine::gather`].
    pub(super) needs_gatherer: bool,
    /// When to plan again, even with no event.
    pub(super) alarm: Option<Instant>,
}

impl<E, W: Clone> Machine<E, W> {
    pub(super) fn new() -> Self {
        Self {
            queue: Queue::new(),
            queued_weight: 0,
            first_in_time: Ticket::default(),
            writer: None,
            is_writer_fresh: false,
            orphans: VecDeque::new(),
            gatherer: None,
            in_flight: 0,
            load: Load::default(),
            is_runtime_gone: false,
        }
    }

    /// Whether the next item to join must bring a writer.
    pub(super) fn needs_writer(&self) -> bool {
        !self.is_writer_fresh
    }

    /// Gives back the writer that `writer` replaces.
    pub(super) fn join(
        &mut self,
        entry: E,
        weight: usize,
        writer: Option<W>,
        now: Instant,
    ) -> (Ticket, Option<W>) {
        debug_assert!(writer.is_some() || !self.needs_writer());
        let queued = Queued {
            entry,
            weight,
            arrived: now,
        };
        let ticket = self.queue.push(queued);
        self.queued_weight += weight as u128;
        self.is_writer_fresh = true;
        (ticket, writer.and_then(|new| self.writer.replace(new)))
    }

    pub(super) fn is_queued(&self, ticket: Ticket) -> bool {
        self.queue.contains(ticket)
    }

    /// `None` if the item's batch has started. Gives back the writer with the last item.
    pub(super) fn withdraw(&mut self, ticket: Ticket) -> Option<(E, Option<W>)> {
        let queued = self.queue.remove(ticket)?;
        self.queued_weight -= queued.weight as u128;
        let unneeded = self.writer.take_if(|_| self.queue.is_empty());
        self.is_writer_fresh &= unneeded.is_none();
        Some((queued.entry, unneeded))
    }

    /// Sends an item that is certainly unwritten as a batch of one, ahead of the queue.
    pub(super) fn adopt(&mut self, orphan: E, writer: W) {
        self.orphans.push_back((orphan, writer));
    }

    /// The gatherer's step. Unless it is told to yield, it is the gatherer no more.
    pub(super) fn gather(&mut self, limits: &Limits, now: Instant) -> Gathered<E, W> {
        let Gatherer { since, seen } = self.gatherer.take().expect("`plan` asked for this task");
        let batch = if let Some((orphan, writer)) = self.orphans.pop_front() {
            Batch {
                entries: vec![orphan],
                writer,
                waited: None,
            }
        } else if self.due_at(limits).is_none_or(|due| now < due) {
            return Gathered::Nothing;
        } else if seen != Some(self.queue.next_ticket())
            && now < since + MAX_YIELDING
            && !self.is_full(limits)
        {
            let seen = Some(self.queue.next_ticket());
            self.gatherer = Some(Gatherer { since, seen });
            return Gathered::Yield;
        } else {
            self.cut(limits, now)
        };
        self.in_flight += 1;
        Gathered::Batch(batch)
    }

    /// Takes as many items from the front of the queue as fit, and at least one.
    fn cut(&mut self, limits: &Limits, now: Instant) -> Batch<E, W> {
        let waited = self.queue.first().map(|first| now - first.arrived);
        let (mut items, mut weight) = (0, 0_usize);
        let fits = |next: &Queued<E>| {
            let has_room =
                items < limits.max_batch_size && gather::has_room(limits, weight, next.weight);
            let fits = has_room || items == 0;
            if fits {
                (items, weight) = (items + 1, weight.saturating_add(next.weight));
                self.queued_weight -= next.weight as u128;
            }
            fits
        };
        let entries = self.queue.take_while(fits, |queued| queued.entry);
        self.is_writer_fresh = false;
        let writer = match self.queue.is_empty() {
            true => self.writer.take(),
            false => self.writer.clone(),
        };
        Batch {
            entries,
            writer: writer.expect("a queue with items has a writer"),
            waited,
        }
    }

    /// A batch has ended, with all of its halves.
    pub(super) fn batch_ended(&mut self, took: Duration) {
        self.in_flight -= 1;
        self.load.note_batch_time(took);
    }

    /// No batch can start from now on, so every item is overdue at once.
    pub(super) fn runtime_gone(&mut self) {
        self.is_runtime_gone = true;
    }

    /// Call this after every event. It shows each item to `overdue` once, when its wait has run out.
    /// Such an item stays in the queue, and so may still be batched, until it is withdrawn.
    pub(super) fn plan(
        &mut self,
        limits: &Limits,
        now: Instant,
        mut overdue: impl FnMut(&E),
    ) -> Plan {
        let mut deadline = None;
        let unreported = self.queue.starting_at(self.first_in_time);
        self.first_in_time = self.queue.next_ticket();
        for (ticket, queued) in unreported {
            if now < queued.arrived + limits.max_wait && !self.is_runtime_gone {
                (self.first_in_time, deadline) = (ticket, Some(queued.arrived + limits.max_wait));
                break;
            }
            overdue(&queued.entry);
        }
        // A gatherer brings another event before long, so a lone call needs no timer. Others do: the
        // task that spawned the gatherer may block its thread, and tokio then leaves it unpolled.
        if self.gatherer.is_some() || self.is_runtime_gone {
            return Plan {
                needs_gatherer: false,
                alarm: deadline.filter(|_| self.queue.len() > 1),
            };
        }

        let slots = limits.max_concurrent_batches;
        let has_slot = self.in_flight < slots.unwrap_or(DEFAULT_MAX_CONCURRENT_BATCHES);
        let due = match self.orphans.is_empty() {
            true => self.due_at(limits),
            false => Some(now),
        };
        let start = due.filter(|_| has_slot);
        let needs_gatherer = start.is_some_and(|start| start <= now);
        if needs_gatherer {
            let (since, seen) = (now, None);
            self.gatherer = Some(Gatherer { since, seen });
        }
        let alarm = start.into_iter().chain(deadline).min();
        Plan {
            needs_gatherer,
            alarm: alarm.filter(|_| !needs_gatherer),
        }
    }

    /// When the front of the queue should leave, given a slot.
    fn due_at(&self, limits: &Limits) -> Option<Instant> {
        let first = self.queue.first()?;
        Some(match self.is_full(limits) {
            true => first.arrived,
            false => first.arrived + self.load.period(limits, self.in_flight),
        })
    }

    fn is_full(&self, limits: &Limits) -> bool {
        let weight = usize::try_from(self.queued_weight).unwrap_or(usize::MAX);
        gather::is_full(limits, self.queue.len(), weight)
    }

    /// Whether it has no item, and expects to hear from no task.
    pub(super) fn is_idle(&self) -> bool {
        let will_send = self.gatherer.is_some() || !self.orphans.is_empty();
        self.queue.is_empty() && self.in_flight == 0 && (self.is_runtime_gone || !will_send)
    }
}
