//! The unfinished batches of one scope: at most one that takes new keys, and those in flight.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use super::schedule::{Schedule, Suspicion};
use super::sealed_keys::SealedKeys;
use super::{BatchId, Effect, Effects, Step, WaiterId, timing};
use crate::collapser::batch::{Batch, Ending};
use crate::collapser::gate::Permit;
use crate::collapser::group::Group;
use crate::collapser::keys::{KeyHash, KeySet, NewKey};
use crate::collapser::{Cause, Outcome, Slot};
use crate::rt::{self, Timer};

#[derive(Default)]
pub(in crate::collapser) struct Queue {
    open: Option<(BatchId, KeySet)>,
    batches: Slab<Box<Schedule>>,
    sealed_keys: SealedKeys,
    /// The callers of all these batches.
    waiting: usize,
    /// What `waiting` was just after a batch last ended.
    backlog: usize,
    /// The last batch has ended, and the group is leaving the map. It takes no more callers.
    is_retired: bool,
}

/// A caller's claim on one slot of a batch's result.
pub(in crate::collapser) struct Ticket {
    pub(in crate::collapser) batch: Arc<Batch>,
    pub(in crate::collapser) waiter: WaiterId,
    pub(in crate::collapser) slot: Slot,
}

/// Where in its batch a new caller was put.
pub(in crate::collapser) struct Seat {
    pub(in crate::collapser) waiter: WaiterId,
    pub(in crate::collapser) slot: Slot,
    pub(in crate::collapser) arrival: Arrival,
}

/// What a caller does right after joining.
#[derive(Clone, Copy)]
pub(in crate::collapser) enum Arrival {
    Wait,
    Yield,
    /// It filled the batch.
    Poll,
}

impl Queue {
    pub(in crate::collapser) fn is_retired(&self) -> bool {
        self.is_retired
    }

    pub(in crate::collapser) fn waiting(&self) -> usize {
        self.waiting
    }

    #[inline]
    pub(in crate::collapser) fn join(
        &mut self,
        group: &Arc<Group>,
        hash: KeyHash,
        key: &mut dyn NewKey,
        waker: Waker,
        effects: &mut Effects,
    ) -> (&Arc<Batch>, Seat) {
        let (id, slot) = self.find_sealed(hash, key).unwrap_or_else(|| {
            let (id, keys) = match &mut self.open {
                Some(open) if !self.batches[open.0].is_stale(rt::now) => open,
                _ => self.open_batch(group, key, effects),
            };
            (*id, keys.find_or_insert(hash, key))
        });
        let schedule = &mut self.batches[id];
        let waiter = schedule.add(slot, waker);
        self.waiting += 1;
        // Only the first and the second caller change what the timer must watch.
        let is_routine =
            schedule.waiters.len() > 2 && !schedule.is_full() && !schedule.is_overdue();
        let arrival = if is_routine {
            Arrival::Wait
        } else {
            self.greet(id, waiter, effects)
        };
        let seat = Seat {
            waiter,
            slot,
            arrival,
        };
        (&self.batches[id].batch, seat)
    }

    #[inline(never)]
    fn greet(&mut self, id: BatchId, waiter: WaiterId, effects: &mut Effects) -> Arrival {
        let period = self.period(id);
        let schedule = &mut self.batches[id];
        if schedule.batch.keys.get().is_none() && schedule.is_full() {
            schedule.fill(waiter, rt::now());
            let may_queue = schedule.batch.limits.max_concurrent_batches.is_some();
            self.seal(id, may_queue);
            Arrival::Poll
        } else if schedule.tally.calls == 1 && period.is_zero() {
            schedule.gather(waiter, schedule.tally.opened, effects);
            Arrival::Yield
        } else if schedule.is_overdue() {
            Arrival::Yield
        } else {
            self.set_alarm(id, effects);
            Arrival::Wait
        }
    }

    #[inline]
    fn find_sealed(&self, hash: KeyHash, key: &dyn NewKey) -> Option<(BatchId, Slot)> {
        if self.sealed_keys.is_empty() {
            return None;
        }
        self.sealed_keys.find(hash, |id, slot| {
            let Schedule { batch, demand, .. } = &*self.batches[id];
            // A key that nobody wanted may not have been sent, so its answer would mean nothing.
            demand.wants(slot) && key.equals(batch.sealed_keys().list(), slot)
        })
    }

    #[inline(never)]
    fn open_batch(
        &mut self,
        group: &Arc<Group>,
        key: &dyn NewKey,
        effects: &mut Effects,
    ) -> &mut (BatchId, KeySet) {
        if let Some((stale, _)) = self.open {
            self.seal(stale, false);
            self.set_alarm(stale, effects);
        }
        let (limits, capacity) = (group.function.limits(), group.function.take_size_hint());
        let (entry, now) = (self.batches.vacant_entry(), rt::now());
        let id = entry.key();
        let batch = Arc::new(Batch::new(Arc::clone(group), id, limits, now));
        entry.insert(Box::new(Schedule::new(batch, now, capacity)));
        self.open.insert((id, KeySet::for_keys_like(key, capacity)))
    }

    /// Stops the batch taking new keys. Equal keys still merge with it if it `may_queue`.
    fn seal(&mut self, id: BatchId, may_queue: bool) {
        let Some((_, keys)) = self.open.take_if(|(open, _)| *open == id) else {
            return;
        };
        let Schedule { batch, demand, .. } = &*self.batches[id];
        batch.keys.get_or_init(|| keys);
        batch.group.function.give_size_hint(demand.keys());
        if may_queue || batch.group.function.shares_in_flight() {
            self.sealed_keys.list(batch);
        }
    }

    pub(in crate::collapser) fn poll(
        &mut self,
        Ticket { batch, waiter, .. }: &Ticket,
        waker: &Waker,
        permit: &mut Option<Permit>,
        now: Instant,
        effects: &mut Effects,
    ) -> Step {
        let Some(schedule) = self.schedule(batch) else {
            return Step::Collect;
        };
        let step = match schedule.poll(*waiter, waker, permit, now, effects) {
            Ok(step) => step,
            Err(cause) => {
                self.end(batch, &mut Some(Outcome::Failed(cause)), now, effects);
                return Step::Collect;
            }
        };
        if let Step::Start(_) = step {
            // Freshness: whoever calls from here on gets a later backend call.
            self.seal(batch.id, false);
            if !batch.group.function.shares_in_flight() {
                self.sealed_keys.unlist(batch);
            }
        }
        self.set_alarm(batch.id, effects);
        step
    }

    pub(in crate::collapser) fn leave(
        &mut self,
        ticket: &Ticket,
        now: Instant,
        effects: &mut Effects,
    ) {
        let Some(schedule) = self.schedule(&ticket.batch) else {
            return;
        };
        schedule.waiters.remove(ticket.waiter, effects);
        schedule.demand.remove(ticket.slot);
        self.waiting -= 1;
        let schedule = &mut self.batches[ticket.batch.id];
        if schedule.waiters.len() == 0 {
            self.end(&ticket.batch, &mut Some(Outcome::Unwanted), now, effects);
        } else {
            schedule.hand_over(ticket.waiter, now, effects);
            self.set_alarm(ticket.batch.id, effects);
        }
    }

    /// Takes `outcome`, unless the batch has already ended.
    pub(in crate::collapser) fn end(
        &mut self,
        batch: &Batch,
        outcome: &mut Option<Outcome>,
        now: Instant,
        effects: &mut Effects,
    ) {
        let Some(outcome) = outcome.take_if(|_| batch.ending.get().is_none()) else {
            return;
        };
        self.seal(batch.id, false);
        self.sealed_keys.unlist(batch);
        let mut schedule = self.batches.remove(batch.id);
        self.waiting -= schedule.waiters.len();
        schedule.tally.backlog_change = self.waiting as isize - self.backlog as isize;
        self.backlog = self.waiting;
        let demand = mem::take(&mut schedule.demand);
        batch.ending.get_or_init(|| Ending { outcome, demand });
        effects.push(Effect::Finish(schedule, now));

        if let Some((open, _)) = self.open {
            // One batch fewer is in flight, so the period has shrunk.
            let period = self.period(open);
            self.batches[open].check_period(period, now, effects);
            self.set_alarm(open, effects);
        } else if self.batches.is_empty() {
            self.is_retired = true;
            effects.push(Effect::Retire);
        }
    }

    pub(in crate::collapser) fn ring(
        &mut self,
        batch: &Batch,
        unstarted: Option<Instant>,
        now: Instant,
        effects: &mut Effects,
    ) {
        let Some(schedule) = self.schedule(batch) else {
            return;
        };
        if schedule.alarm.ring(now, unstarted).is_err() || now >= batch.deadline {
            return self.end(
                batch,
                &mut Some(Outcome::Failed(Cause::Timeout)),
                now,
                effects,
            );
        }
        let period = self.period(batch.id);
        self.change(batch, effects, |schedule, effects| {
            schedule.check_period(period, now, effects);
            schedule.check_callers(now, effects);
        });
    }

    pub(in crate::collapser) fn install(
        &mut self,
        batch: &Batch,
        at: Instant,
        timer: Timer,
    ) -> Option<Timer> {
        match self.schedule(batch) {
            Some(schedule) => schedule.alarm.install(at, timer),
            None => Some(timer),
        }
    }

    pub(in crate::collapser) fn suspend(&mut self, batch: &Batch, effects: &mut Effects) {
        self.change(batch, effects, |schedule, _| schedule.suspend());
    }

    pub(in crate::collapser) fn wake_runner(&mut self, batch: &Batch, effects: &mut Effects) {
        if let Some(schedule) = self.schedule(batch) {
            schedule.wake_runner(effects);
        }
    }

    pub(in crate::collapser) fn slot_offered(
        &mut self,
        batch: &Batch,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.change(batch, effects, |schedule, effects| {
            schedule.slot_offered(now, effects)
        });
    }

    pub(in crate::collapser) fn judge(
        &mut self,
        batch: &Batch,
        suspicion: Suspicion,
        has_backlog: bool,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.change(batch, effects, |schedule, effects| {
            schedule.judge(suspicion, has_backlog, now, effects);
        });
    }

    fn change(
        &mut self,
        batch: &Batch,
        effects: &mut Effects,
        change: impl FnOnce(&mut Schedule, &mut Effects),
    ) {
        if let Some(schedule) = self.schedule(batch) {
            change(schedule, effects);
            self.set_alarm(batch.id, effects);
        }
    }

    /// `None` once the batch has ended, so that it can touch nothing of a newer one with its id.
    fn schedule(&mut self, batch: &Batch) -> Option<&mut Schedule> {
        match batch.ending.get() {
            Some(_) => None,
            None => Some(&mut self.batches[batch.id]),
        }
    }

    fn period(&self, id: BatchId) -> Duration {
        timing::period(&self.batches[id].batch.limits, self.batches.len() - 1)
    }

    fn set_alarm(&mut self, id: BatchId, effects: &mut Effects) {
        let period = self.period(id);
        let schedule = &mut self.batches[id];
        if let Some(at) = schedule.next_alarm(period)
            && schedule.alarm.advance_to(at)
        {
            effects.push(Effect::StartTimer(Arc::clone(&schedule.batch), at));
        }
    }
}
