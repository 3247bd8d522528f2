//! Which items form a batch, and when it starts. Pure: it has no clock, lock, waker or user code.
//!
//! Items wait in one queue, in order of arrival, except that one whose row is held by another is
//! *parked* until that row is passed on to it. They leave by [`Machine::withdraw`],
//! [`Machine::go_alone`] or in a batch from [`Machine::gather`], and the machine then forgets them.
//! So it cannot send one again, and all that it hears of a batch that has started is its end.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use super::flights::{Flight, Flights, StuckBatches};
use super::queue::{Queue, Ticket};
use super::rows::{Row, Rows};
use crate::config::Limits;
use crate::control::{self, Conditions};
use crate::gather::{self, MAX_YIELDING};
use crate::observe::Cause;

/// `E` is an entry, which is an item with whatever travels with it. `W` is a writer. Both hold the
/// user's values, so every method gives back those that it is done with, to drop outside the lock.
pub(super) struct Machine<E, W> {
    queue: Queue<Queued<E>>,
    /// The sum over `queue`. Wider than a weight, so that it cannot overflow.
    queued_weight: u128,
    /// An item holds its row from when it enters `queue` until [`Machine::release`] or its withdrawal.
    rows: Rows<Queued<E>>,
    /// Every item before this one has been reported as overdue, or was parked.
    first_in_time: Ticket,
    /// The item that was last reported as alone, until its caller answers with [`Machine::go_alone`].
    invited: Option<Ticket>,
    /// `Some` exactly while items are queued or parked. Their callers borrow the instance that this
    /// copies, so until they have all gone no other instance can take its address, and with it this scope.
    writer: Option<W>,
    /// Each batch asks for a new writer, or a queue that never empties would keep its first for ever.
    is_writer_fresh: bool,
    /// Items that were handed back for the body, and whose callers left before it began.
    orphans: VecDeque<(E, W)>,
    /// The task that will run the next batch. It holds that batch's slot.
    gatherer: Option<Gatherer>,
    flights: Flights,
    conditions: Conditions,
    /// Though batching is suspended, the next item is to go as a batch of one.
    owes_probe: bool,
    is_runtime_gone: bool,
    /// The last plan's limits and alarm, if that covers the deadline of any item that joins later.
    planned: Option<(Limits, Instant)>,
}

/// What the machine knows of an item.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) weight: usize,
    pub(super) row: Option<Row>,
    /// If it has no company when its batch is due, it runs the body.
    pub(super) may_go_alone: bool,
}

/// How a caller refers to its item.
#[derive(Clone, Copy)]
pub(super) struct Place {
    ticket: Ticket,
    pub(super) row: Option<Row>,
    /// Another item held its row when it joined.
    pub(super) was_parked: bool,
}

struct Queued<E> {
    entry: E,
    weight: usize,
    may_go_alone: bool,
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
    /// End: the items that it came for were withdrawn, or all but one that goes alone.
    Nothing,
    Batch(Batch<E, W>),
}

pub(super) struct Batch<E, W> {
    pub(super) entries: Vec<E>,
    pub(super) writer: W,
    /// How long its oldest item waited. `None` for an orphan, which was in a batch before.
    pub(super) waited: Option<Duration>,
    pub(super) flight: Flight,
    pub(super) is_probe: bool,
}

/// What a caller is told while its item is in the queue. The item stays there, and so may still be
/// batched, until the caller takes it out.
#[derive(Clone, Copy)]
pub(super) enum Notice {
    /// It may run the body: its wait has run out, or batching is suspended.
    Released(Cause),
    /// Its batch is due, and it has no company. It should yield, and then try [`Machine::go_alone`].
    Alone,
}

/// What must follow from the events so far.
pub(super) struct Plan {
    /// Spawn a task that calls [`Machine::gather`].
    pub(super) needs_gatherer: bool,
    /// When to plan again, even with no event.
    pub(super) alarm: Option<Instant>,
    pub(super) stuck: StuckBatches,
    /// When each batch started that has just become late.
    pub(super) late: Vec<Instant>,
}

impl<E, W: Clone> Machine<E, W> {
    pub(super) fn new() -> Self {
        Self {
            queue: Queue::new(),
            queued_weight: 0,
            rows: Rows::new(),
            first_in_time: Ticket::default(),
            invited: None,
            writer: None,
            is_writer_fresh: false,
            orphans: VecDeque::new(),
            gatherer: None,
            flights: Flights::new(),
            conditions: Conditions::default(),
            owes_probe: false,
            is_runtime_gone: false,
            planned: None,
        }
    }

    /// Whether the next item to join must bring a writer.
    pub(super) fn needs_writer(&self) -> bool {
        !self.is_writer_fresh
    }

    /// Gives back the writer that `writer` replaces.
    #[inline(always)]
    pub(super) fn join(
        &mut self,
        entry: E,
        terms: Terms,
        writer: Option<W>,
        now: Instant,
    ) -> (Place, Option<W>) {
        debug_assert!(writer.is_some() || !self.needs_writer());
        let queued = Queued {
            entry,
            weight: terms.weight,
            may_go_alone: terms.may_go_alone,
            arrived: now,
        };
        let ticket = self.queue.issue_ticket();
        let taken_row = terms.row.filter(|row| !self.rows.hold(*row));
        match taken_row {
            Some(row) => self.rows.park(row, ticket, queued),
            None => self.enqueue(ticket, queued),
        }
        self.is_writer_fresh = true;
        let place = Place {
            ticket,
            row: terms.row,
            was_parked: taken_row.is_some(),
        };
        (place, writer.and_then(|new| self.writer.replace(new)))
    }

    /// Whether the last plan still holds after an item has joined the queue. Mostly it does.
    pub(super) fn is_planned(
        &self,
        limits: &Limits,
        conditions: &Conditions,
        now: Instant,
    ) -> bool {
        matches!(&self.planned, Some((old, until)) if old == limits && now < *until)
            && (self.gatherer.is_some() || !self.is_full(limits))
            && self.conditions == *conditions
    }

    #[inline(always)]
    fn enqueue(&mut self, ticket: Ticket, queued: Queued<E>) {
        self.queued_weight += queued.weight as u128;
        self.queue.insert(ticket, queued);
    }

    fn dequeue(&mut self, ticket: Ticket) -> Option<E> {
        let queued = self.queue.remove(ticket)?;
        self.queued_weight -= queued.weight as u128;
        Some(queued.entry)
    }

    /// Whether the item is queued or parked.
    pub(super) fn has(&self, Place { ticket, row, .. }: Place) -> bool {
        self.queue.contains(ticket) || row.is_some_and(|row| self.rows.is_parked(row, ticket))
    }

    /// `None` if the item's batch has started. Gives back the writer with the last item.
    pub(super) fn withdraw(&mut self, place: Place) -> Option<(E, Option<W>)> {
        let entry = match self.dequeue(place.ticket) {
            Some(entry) => {
                self.release(place.row.as_slice());
                entry
            }
            None => self.rows.unpark(place.row?, place.ticket)?.entry,
        };
        Some((entry, self.unneeded_writer()))
    }

    /// Like [`Self::withdraw`], if the item still has no company. It keeps its row, and is in flight.
    pub(super) fn go_alone(
        &mut self,
        place: Place,
        now: Instant,
    ) -> Option<(E, Flight, Option<W>)> {
        self.invited = None;
        if self.queue.len() > 1 {
            return None;
        }
        let entry = self.dequeue(place.ticket)?;
        let flight = self.flights.start(false, now);
        Some((entry, flight, self.unneeded_writer()))
    }

    fn unneeded_writer(&mut self) -> Option<W> {
        let is_needed = !self.queue.is_empty() || self.rows.has_parked();
        self.is_writer_fresh &= is_needed;
        self.writer.take_if(|_| !is_needed)
    }

    /// Sends an item that is certainly unwritten as a batch of one, ahead of the queue. It holds its row.
    pub(super) fn adopt(&mut self, orphan: E, writer: W) {
        self.orphans.push_back((orphan, writer));
    }

    /// The gatherer's step. Unless it is told to yield, it is the gatherer no more.
    pub(super) fn gather(&mut self, limits: &Limits, now: Instant) -> Gathered<E, W> {
        let Gatherer { since, seen } = self.gatherer.take().expect("`plan` asked for this task");
        if let Some((orphan, writer)) = self.orphans.pop_front() {
            Gathered::Batch(Batch {
                entries: vec![orphan],
                writer,
                waited: None,
                flight: self.flights.start(true, now),
                is_probe: false,
            })
        } else if self.owes_probe && !self.queue.is_empty() {
            let one = Limits {
                max_batch_size: 1,
                ..*limits
            };
            Gathered::Batch(self.cut(&one, now))
        } else if self.due_at(limits).is_none_or(|due| now < due) || self.lone_item().is_some() {
            Gathered::Nothing
        } else if seen != Some(self.queue.next_ticket())
            && now < since + MAX_YIELDING
            && !self.is_full(limits)
        {
            let seen = Some(self.queue.next_ticket());
            self.gatherer = Some(Gatherer { since, seen });
            Gathered::Yield
        } else {
            Gathered::Batch(self.cut(limits, now))
        }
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
        let writer = self.unneeded_writer().or_else(|| self.writer.clone());
        Batch {
            entries,
            writer: writer.expect("a queue with items has a writer"),
            waited,
            flight: self.flights.start(true, now),
            is_probe: mem::take(&mut self.owes_probe),
        }
    }

    /// The items that held these rows are in no batch any more.
    pub(super) fn release(&mut self, rows: &[Row]) {
        for row in rows {
            if let Some((ticket, next)) = self.rows.release(*row) {
                self.enqueue(ticket, next);
            }
        }
    }

    pub(super) fn flight_ended(&mut self, flight: Flight) {
        self.flights.end(flight);
    }

    /// What the controller says now. While batching is suspended, `may_probe` is asked whenever an
    /// item could be sent.
    pub(super) fn set_conditions(
        &mut self,
        conditions: Conditions,
        may_probe: impl FnOnce() -> bool,
    ) {
        self.conditions = conditions;
        self.owes_probe =
            conditions.is_suspended && !self.queue.is_empty() && (self.owes_probe || may_probe());
    }

    fn is_withholding(&self) -> bool {
        self.conditions.is_suspended && !self.owes_probe
    }

    /// No batch can start from now on, so every item is overdue at once.
    pub(super) fn runtime_gone(&mut self) {
        self.is_runtime_gone = true;
    }

    /// Call this after every event, unless that [is planned](Self::is_planned) for.
    pub(super) fn plan(
        &mut self,
        limits: &Limits,
        now: Instant,
        mut notify: impl FnMut(&E, Notice),
    ) -> Plan {
        let deadline = self.report_overdue(limits, now, &mut notify);
        let (mut late, patience) = (
            Vec::new(),
            self.conditions.patience(false).max(limits.max_wait),
        );
        let next_late = self.flights.find_late(patience, now, &mut late);
        let (stuck, next_stuck) = self.flights.review(limits.max_wait, now);
        let start = self.next_start(limits, now);
        let is_due = start.is_some_and(|start| start <= now);
        let mut needs_gatherer = false;
        match self.lone_item() {
            _ if !is_due => {}
            Some((ticket, _)) if self.invited == Some(ticket) => {}
            Some((ticket, entry)) => {
                notify(entry, Notice::Alone);
                self.invited = Some(ticket);
            }
            None => {
                let (since, seen) = (now, None);
                (self.gatherer, needs_gatherer) = (Some(Gatherer { since, seen }), true);
            }
        }
        // One item that is about to leave needs no timer. Several do: the task that spawned the
        // gatherer may block its thread, and tokio then leaves the gatherer unpolled.
        let is_leaving = is_due || self.gatherer.is_some();
        let deadline = deadline.filter(|_| !is_leaving || self.queue.len() > 1);
        let times = [start.filter(|_| !is_due), deadline, next_late, next_stuck];
        let alarm = (times.into_iter().flatten().min()).filter(|_| !self.is_runtime_gone);
        self.planned = Some(*limits).zip(deadline.and(alarm).filter(|_| self.queue.len() > 1));
        Plan {
            needs_gatherer,
            alarm,
            stuck,
            late,
        }
    }

    /// Tells each item once that it may run the body. Gives the next time at which a wait runs out.
    fn report_overdue(
        &mut self,
        limits: &Limits,
        now: Instant,
        notify: &mut impl FnMut(&E, Notice),
    ) -> Option<Instant> {
        for (ticket, queued) in self.queue.starting_at(self.first_in_time) {
            let deadline = queued.arrived + limits.max_wait;
            let cause = if self.is_withholding() {
                Cause::Suspended
            } else if now >= deadline || self.is_runtime_gone {
                Cause::Timeout
            } else {
                self.first_in_time = ticket;
                return Some(deadline);
            };
            notify(&queued.entry, Notice::Released(cause));
        }
        self.first_in_time = self.queue.next_ticket();
        None
    }

    /// When the next batch should start, or `None` if only another event can start one.
    fn next_start(&self, limits: &Limits, now: Instant) -> Option<Instant> {
        let slots = limits.max_concurrent_batches.unwrap_or(usize::MAX);
        if self.gatherer.is_some() || self.is_runtime_gone || self.flights.len() >= slots {
            return None;
        }
        match self.orphans.is_empty() {
            true => self.due_at(limits),
            false => Some(now),
        }
    }

    /// When the front of the queue should leave, given a slot.
    fn due_at(&self, limits: &Limits) -> Option<Instant> {
        let first = self.queue.first().filter(|_| !self.is_withholding())?;
        let period = || control::period(limits, &self.conditions, self.flights.moving(), 0);
        Some(match self.is_full(limits) || self.owes_probe {
            true => first.arrived,
            false => first.arrived + period(),
        })
    }

    /// The only item that there is to send, if it would rather run the body.
    fn lone_item(&self) -> Option<(Ticket, &E)> {
        if self.queue.len() > 1 || !self.orphans.is_empty() || self.owes_probe {
            return None;
        }
        let (ticket, only) = self.queue.starting_at(Ticket::default()).next()?;
        only.may_go_alone.then_some((ticket, &only.entry))
    }

    fn is_full(&self, limits: &Limits) -> bool {
        let weight = usize::try_from(self.queued_weight).unwrap_or(usize::MAX);
        gather::is_full(limits, self.queue.len(), weight)
    }

    /// Whether it has no item, and expects to hear from nobody.
    pub(super) fn is_idle(&self) -> bool {
        let will_send = self.gatherer.is_some() || !self.orphans.is_empty();
        let is_owed = will_send || !self.rows.is_empty();
        self.queue.is_empty() && self.flights.len() == 0 && (self.is_runtime_gone || !is_owed)
    }
}
