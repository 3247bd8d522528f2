//! The events, and what batches have to do with each other.

use std::mem;
use std::ops::Range;
use std::time::Instant;

use slab::Slab;

use super::batch::{Batch, Moment};
use super::callers::{CallerId, Callers, KeyIndex};
use super::effect::{
    Arrival, AttemptId, BatchId, Effect, Effects, Ending, Step, Suspicion, Trouble,
};
use super::surroundings::{Pacing, Surroundings};
use crate::config::Limits;
use crate::control::{self, Admission, Conditions};
use crate::observe::Cause;
use crate::rt::Census;

pub(crate) struct Machine {
    /// The one batch that takes new keys.
    open: Option<BatchId>,
    batches: Slab<Batch>,
    scope: Surroundings,
    /// How many callers were waiting just after a batch last ended.
    backlog: usize,
    shares_in_flight: bool,
}

/// Joining. The partition calls these in the order in which they stand.
impl Machine {
    #[inline]
    pub(crate) fn new(shares_in_flight: bool, has_hard_deadlines: bool) -> Self {
        Self {
            open: None,
            batches: Slab::with_capacity(1),
            scope: Surroundings {
                has_hard_deadlines,
                ..Surroundings::default()
            },
            backlog: 0,
            shares_in_flight,
        }
    }

    /// Whether a caller may merge with this key of a listed batch. One that nobody wanted may not
    /// have been sent, so its answer would mean nothing.
    pub(crate) fn is_wanted(&self, id: BatchId, key: KeyIndex) -> bool {
        self.batches[id].callers.demand.callers(key) > 0
    }

    /// The open batch, if more `weight` can join it whatever the time. That spares most calls the clock.
    #[inline]
    pub(crate) fn attended_batch(&self, weight: usize) -> Option<BatchId> {
        self.open.filter(|id| {
            let batch = &self.batches[*id];
            batch.is_attended() && batch.has_room(weight)
        })
    }

    /// The ids of the next calls with no weight that are sure to be *routine* in batch `id`, whatever
    /// their keys. A routine call needs no greeting: it is not one of the first two, and does not fill
    /// the batch. So the machine may hear of it at any time before the batch's next event.
    pub(crate) fn routine_ids(&self, id: BatchId) -> Range<CallerId> {
        let batch = &self.batches[id];
        let room = match self.open == Some(id) && batch.is_attended() && batch.callers.len() >= 2 {
            true => batch.spare_keys().saturating_sub(1),
            false => 0,
        };
        let next = batch.callers.youngest() + 1;
        next..next.saturating_add(room.try_into().unwrap_or(CallerId::MAX))
    }

    /// The open batch, if it suits a newcomer. One that does not is sealed.
    pub(crate) fn suitable_batch(
        &mut self,
        weight: usize,
        admission: Admission,
        now: Instant,
        effects: &mut Effects,
    ) -> Option<BatchId> {
        let id = self.open?;
        let batch = &self.batches[id];
        let is_right_kind = match admission {
            Admission::Send => !batch.is_withheld() && !batch.is_stale(now),
            Admission::Withhold => batch.is_withheld(),
            Admission::Probe => false,
        };
        if is_right_kind && batch.has_room(weight) {
            return Some(id);
        }
        self.seal(id, effects);
        self.change(id, now, effects, Batch::stop_gathering);
        None
    }

    /// Who may join the batch that is about to open: the tasks in the runtime's global queue, and
    /// whoever else is ready, unless the function's calls have been coming alone.
    pub(crate) fn expect(&mut self, runtime: Census, calls_come_alone: bool) {
        self.scope.queued_tasks = runtime.queued_tasks;
        self.scope.expects_nobody = calls_come_alone && runtime.queued_tasks == 0;
    }

    /// What the batch that is about to open, and any that has yet to start, must wait for.
    pub(crate) fn set_pacing(&mut self, pacing: Pacing) {
        self.scope.pacing = pacing;
    }

    /// A caller must join it before any other event.
    pub(crate) fn open(
        &mut self,
        limits: Limits,
        admission: Admission,
        capacity: usize,
        now: Instant,
    ) -> BatchId {
        let (id, callers) = (self.batches.vacant_key(), Callers::with_capacity(capacity));
        let batch = Batch::new(id, limits, admission, callers, now);
        self.scope.in_flight += usize::from(batch.is_in_flight());
        *self.open.insert(self.batches.insert(batch))
    }

    /// Gives the caller's id, and whether it must be [greeted](Self::greet). If not, it waits.
    #[inline]
    pub(crate) fn join(&mut self, id: BatchId, key: KeyIndex, weight: usize) -> (CallerId, bool) {
        let batch = &mut self.batches[id];
        let caller = batch.add(key, weight);
        self.scope.waiting += 1;
        // Only the first and the second caller change what the timer must watch.
        let is_routine = batch.callers.len() > 2 && batch.is_attended() && !batch.is_full();
        (caller, !is_routine)
    }

    /// Gives a way for calls to take the batch's [routine ids](Self::routine_ids). One whose key could
    /// not be compared with another comes with that other's index as an error.
    #[inline]
    pub(crate) fn join_routinely(
        &mut self,
        id: BatchId,
    ) -> impl FnMut(Result<KeyIndex, KeyIndex>) -> CallerId {
        let (batch, waiting) = (&mut self.batches[id], &mut self.scope.waiting);
        move |key| {
            *waiting += 1;
            let caller = batch.add(key.unwrap_or_else(|other| other), 0);
            if key.is_err() {
                batch.callers.doubt_key(caller);
            }
            caller
        }
    }

    pub(crate) fn greet(
        &mut self,
        id: BatchId,
        caller: CallerId,
        now: Instant,
        effects: &mut Effects,
    ) -> Arrival {
        let is_open = self.open == Some(id);
        let (batch, mut at) = self.moment(id, now, effects);
        let arrival = batch.greet(caller, is_open, &mut at);
        let batch = &self.batches[id];
        if is_open && batch.is_full() {
            // Equal keys still merge with it while it waits for a slot.
            let may_queue =
                batch.limits.max_concurrent_batches.is_some() || self.scope.pacing != Pacing::None;
            let is_listed = may_queue && !self.shares_in_flight && !batch.is_released();
            self.seal(id, effects);
            if is_listed {
                effects.push(Effect::List(id));
            }
        }
        if caller == 0 && self.batches.len() == 2 {
            // The other batch may have done without an alarm while it was the only one.
            let mut ids = self.batches.iter().map(|(other, _)| other);
            if let Some(other) = ids.find(|other| *other != id) {
                self.set_alarm(other, now, effects);
            }
        }
        // A caller that asks for a step at once has the alarm set then.
        if arrival != Arrival::Poll {
            self.set_alarm(id, now, effects);
        }
        arrival
    }
}

/// Events about one batch, which must not have ended.
impl Machine {
    /// `has_slot`: the caller has just taken what [`Step::NeedSlot`] asked for.
    pub(crate) fn poll(
        &mut self,
        id: BatchId,
        caller: CallerId,
        has_slot: bool,
        now: Instant,
        effects: &mut Effects,
    ) -> Step {
        self.change(id, now, effects, |batch, at| {
            batch.poll(caller, has_slot, at)
        })
    }

    /// The caller did not find `room` slots free for bodies.
    pub(crate) fn refused(
        &mut self,
        id: BatchId,
        caller: CallerId,
        room: usize,
        now: Instant,
        effects: &mut Effects,
    ) -> Step {
        let step = self.change(id, now, effects, |batch, at| {
            batch.refused(caller, room, at)
        });
        match !self.scope.is_suspended() && self.split(id, now, effects) {
            true => Step::Collect,
            false => step,
        }
    }

    /// The caller was dropped, or has gone to the body.
    pub(crate) fn leave(
        &mut self,
        id: BatchId,
        caller: CallerId,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.scope.waiting -= 1;
        self.change(id, now, effects, |batch, at| {
            let is_last = batch.callers.len() == 1;
            if is_last && !batch.outlives_its_callers() {
                batch.teach(control::Ending::Dropped, at);
            }
            batch.callers.remove(caller);
            if !is_last {
                batch.hand_over(caller, at);
            }
        });
    }

    pub(crate) fn slot_offered(&mut self, id: BatchId, now: Instant, effects: &mut Effects) {
        self.change(id, now, effects, Batch::slot_offered);
    }

    /// The batch future returned `Pending`.
    pub(crate) fn pause(
        &mut self,
        id: BatchId,
        runner: CallerId,
        attempt: AttemptId,
        now: Instant,
        effects: &mut Effects,
    ) -> Step {
        self.change(id, now, effects, |batch, at| {
            batch.pause(runner, attempt, at)
        })
    }

    /// The attempt was given a task of its own. Whether it is still wanted.
    pub(crate) fn detach(
        &mut self,
        id: BatchId,
        attempt: AttemptId,
        now: Instant,
        effects: &mut Effects,
    ) -> bool {
        self.change(id, now, effects, |batch, _| batch.detach(attempt))
    }

    pub(crate) fn backend_woke(&mut self, id: BatchId, now: Instant, effects: &mut Effects) {
        let (batch, mut at) = self.moment(id, now, effects);
        batch.backend_woke(&mut at);
    }

    pub(crate) fn judge(
        &mut self,
        id: BatchId,
        suspicion: Suspicion,
        has_backlog: bool,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.change(id, now, effects, |batch, at| {
            batch.judge(suspicion, has_backlog, at)
        });
    }

    /// The batch function has replied. Even an attempt that was given up may answer, since its reply is
    /// fresh: unless the function shares in flight, all callers came before the first attempt.
    pub(crate) fn replied(
        &mut self,
        id: BatchId,
        unanswered_keys: usize,
        now: Instant,
        effects: &mut Effects,
    ) {
        let (batch, mut at) = self.moment(id, now, effects);
        let (calls, keys) = (batch.callers.len(), batch.callers.demand.wanted_keys());
        let unanswered = (calls * unanswered_keys).div_ceil(keys.max(1)).min(calls);
        let answered = calls - unanswered;
        batch.teach(
            control::Ending::Replied {
                answered,
                unanswered,
            },
            &mut at,
        );
        self.scope.failures_in_a_row = 0;
        self.end(id, Ending::Replied, now, effects);
    }

    pub(crate) fn failed(
        &mut self,
        id: BatchId,
        attempt: AttemptId,
        cause: Cause,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.scope.failures_in_a_row += 1;
        self.change(id, now, effects, |batch, at| batch.fail(attempt, cause, at));
        if !self.batches[id].is_released() {
            self.split(id, now, effects);
        }
    }

    /// The batch function has returned an error that `split_if` takes for one key's fault.
    pub(crate) fn found_bad_key(
        &mut self,
        id: BatchId,
        attempt: AttemptId,
        now: Instant,
        effects: &mut Effects,
    ) {
        if !self.batches[id].is_running(attempt) {
            return;
        }
        if !self.batches[id].may_hide_a_bad_key() {
            return self.replied(id, 0, now, effects);
        }
        self.change(id, now, effects, |batch, at| {
            batch.halve(batch.handled(), at)
        });
        self.split(id, now, effects);
    }

    /// The batch function has returned an error for which `retry_after` gives a pause.
    pub(crate) fn paused_by_service(
        &mut self,
        id: BatchId,
        attempt: AttemptId,
        now: Instant,
        effects: &mut Effects,
    ) {
        if !self.batches[id].is_running(attempt) {
            return;
        }
        if let Some(tries) = self.batches[id].refuse() {
            let (batch, mut at) = self.moment(id, now, effects);
            batch.teach(batch.handled(), &mut at);
            self.end(id, Ending::Refused(tries), now, effects);
        } else {
            self.change(id, now, effects, Batch::send_whole_again);
        }
    }

    /// The batch has been refused a turn if it `is_held`, or else a slot.
    pub(crate) fn queued(
        &mut self,
        id: BatchId,
        is_held: bool,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.change(id, now, effects, |batch, at| batch.set_held(is_held, at));
    }

    /// `is_busy`: all the batch's callers are in one task, which is working through its futures.
    pub(crate) fn alarm_rang(
        &mut self,
        id: BatchId,
        is_busy: bool,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.change(id, now, effects, |batch, at| batch.check(is_busy, at));
    }

    pub(crate) fn runtime_gone(&mut self, id: BatchId, now: Instant, effects: &mut Effects) {
        let batch = &self.batches[id];
        let (after, was_sent) = (batch.limits.max_wait, batch.was_started());
        let is_news = !batch.is_released() && batch.callers.len() > 0 && batch.tally.unbatched == 0;
        if is_news {
            effects.push(Effect::Report(id, Trouble::TimedOut { after, was_sent }));
        }
        self.end(id, Ending::Stranded, now, effects);
    }
}

impl Machine {
    pub(crate) fn waiting(&self) -> usize {
        self.scope.waiting
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// What the controller says now. This ends no batch.
    #[inline]
    pub(crate) fn set_conditions(
        &mut self,
        conditions: Conditions,
        now: Instant,
        effects: &mut Effects,
    ) {
        let old = mem::replace(&mut self.scope.conditions, conditions);
        if old.is_suspended && !conditions.is_suspended {
            for id in Vec::from_iter(self.batches.iter().map(|(id, _)| id)) {
                self.change(id, now, effects, Batch::review);
            }
        }
    }

    /// Makes a transition of one batch, and then sees to all that can follow from any.
    fn change<R>(
        &mut self,
        id: BatchId,
        now: Instant,
        effects: &mut Effects,
        transition: impl FnOnce(&mut Batch, &mut Moment<'_>) -> R,
    ) -> R {
        let shares_in_flight = self.shares_in_flight;
        let (batch, mut at) = self.moment(id, now, effects);
        let takes_callers = |batch: &Batch| batch.takes_callers(shares_in_flight);
        let (was_in_flight, took_callers) = (batch.is_in_flight(), takes_callers(batch));
        let result = transition(batch, &mut at);

        let (is_in_flight, takes_callers) = (batch.is_in_flight(), takes_callers(batch));
        let is_unwanted = batch.callers.len() == 0 && !batch.outlives_its_callers();
        if batch.was_started() || (took_callers && !takes_callers) {
            self.seal(id, effects);
        }
        if took_callers && !takes_callers {
            effects.push(Effect::Unlist(id));
        }
        self.scope.in_flight =
            self.scope.in_flight + usize::from(is_in_flight) - usize::from(was_in_flight);
        if is_unwanted {
            self.end(id, Ending::Unwanted, now, effects);
        } else {
            self.set_alarm(id, now, effects);
            if was_in_flight && !is_in_flight {
                self.shorten_period(now, effects);
            }
        }
        result
    }

    /// Whether the batch had failed, and has now ended in favour of its halves.
    fn split(&mut self, id: BatchId, now: Instant, effects: &mut Effects) -> bool {
        let Some((callers, moves)) = self.batches[id].cut_in_two() else {
            return false;
        };
        let halves = callers.map(|callers| {
            self.scope.waiting += callers.len();
            let half = self.batches[id].half(self.batches.vacant_key(), callers, now);
            self.batches.insert(half)
        });
        self.end(id, Ending::Split(halves, moves), now, effects);
        for half in halves {
            self.change(half, now, effects, Batch::review);
        }
        true
    }

    fn end(&mut self, id: BatchId, ending: Ending, now: Instant, effects: &mut Effects) {
        if self.open.take_if(|open| *open == id).is_some() {
            effects.push(Effect::Seal(id));
        }
        let mut batch = self.batches.remove(id);
        batch.tally.stop_clock(now);
        self.scope.waiting -= batch.callers.len();
        self.scope.in_flight -= usize::from(batch.is_in_flight());
        let old_backlog = mem::replace(&mut self.backlog, self.scope.waiting);
        batch.tally.backlog_change = self.scope.waiting as isize - old_backlog as isize;
        (effects.ending, effects.tally) = (Some((ending, batch.callers)), Some(batch.tally));
        effects.push(Effect::End(id));
        self.shorten_period(now, effects);
    }

    /// Does nothing to a batch that is not open.
    fn seal(&mut self, id: BatchId, effects: &mut Effects) {
        if self.open.take_if(|open| *open == id).is_some() {
            effects.push(Effect::Seal(id));
            if self.shares_in_flight && self.batches[id].takes_callers(true) {
                effects.push(Effect::List(id));
            }
        }
    }

    /// One batch fewer is in flight, so the open one may be due.
    fn shorten_period(&mut self, now: Instant, effects: &mut Effects) {
        if let Some(open) = self.open {
            self.change(open, now, effects, Batch::check_period);
        }
    }

    fn set_alarm(&mut self, id: BatchId, now: Instant, effects: &mut Effects) {
        let is_open = self.open == Some(id);
        let (batch, at) = self.moment(id, now, effects);
        if let Some(alarm) = batch.next_alarm(is_open, &at) {
            effects.push(Effect::SetAlarm(id, alarm));
        }
    }

    /// The batch, and what a transition of it is given.
    #[inline]
    fn moment<'a>(
        &'a mut self,
        id: BatchId,
        now: Instant,
        effects: &'a mut Effects,
    ) -> (&'a mut Batch, Moment<'a>) {
        let at = Moment {
            now,
            scope: &self.scope,
            is_only_batch: self.batches.len() == 1,
            effects,
        };
        (&mut self.batches[id], at)
    }
}
