//! One batch, from its first key until it ends: the transitions of [`Phase`] and [`Wait`].
//!
//! They are in four files: leaving and starting here, then [`running`], [`trouble`] and [`quota`].

mod quota;
mod running;
mod trouble;

use std::time::Instant;

use super::callers::{CallerId, Callers, KeyIndex};
use super::effect::{
    Arrival, AttemptId, BatchId, Effect, Effects, FirstSend, Step, Tally, WakeOrder,
};
use super::phase::{Attention, Driver, NextSend, Phase, Resend, Run, Wait};
use super::surroundings::{Pacing, Surroundings};
use super::timing::{self, TIME_TO_COME};
use crate::config::Limits;
use crate::control::Admission;
use crate::gather::{self, MAX_YIELDING};
use crate::observe::Cause;

/// All that a transition knows besides its batch, and where it puts its effects.
pub(super) struct Moment<'a> {
    pub(super) now: Instant,
    pub(super) scope: &'a Surroundings,
    /// The partition has no other batch.
    pub(super) is_only_batch: bool,
    pub(super) effects: &'a mut Effects,
}

pub(super) struct Batch {
    weight: usize,
    pub(super) callers: Callers,
    pub(super) tally: Tally,
    /// The settings in force when it opened.
    pub(super) limits: Limits,
    phase: Phase,
    wait: Wait,
    id: BatchId,
    opened: Instant,
    attempt: AttemptId,
    next_send: NextSend,
    lost_runners: u8,
    hangs: u8,
    refusals: u8,
    /// By the last attempt.
    keys_sent: usize,
    /// It waits for its turn, and its deadline waits with it.
    is_held: bool,
    /// Until the controller has been told what became of it.
    is_probe: bool,
    /// Its deadline was put off, since bodies would not have been quicker.
    was_awaited_longer: bool,
}

impl Batch {
    #[inline]
    pub(super) fn new(
        id: BatchId,
        mut limits: Limits,
        admission: Admission,
        callers: Callers,
        now: Instant,
    ) -> Self {
        let (phase, wait) = match admission {
            Admission::Send => (Phase::Gathering, Wait::Until(now + limits.max_wait)),
            Admission::Withhold => (Phase::Parked(Resend::Whole), Wait::Over(Cause::Suspended)),
            Admission::Probe => {
                limits.max_batch_size = 1;
                (Phase::Gathering, Wait::Until(now + limits.max_wait))
            }
        };
        Self {
            callers,
            tally: Tally::default(),
            limits,
            weight: 0,
            phase,
            wait,
            id,
            opened: now,
            attempt: 0,
            next_send: NextSend::First,
            lost_runners: 0,
            hangs: 0,
            refusals: 0,
            keys_sent: 0,
            is_held: false,
            is_probe: admission == Admission::Probe,
            was_awaited_longer: false,
        }
    }

    /// `weight` is 0 for a key that the batch already has.
    #[inline]
    pub(super) fn add(&mut self, key: KeyIndex, weight: usize) -> CallerId {
        self.tally.calls += 1;
        self.tally.merged += u64::from(self.callers.add(key));
        self.weight = self.weight.saturating_add(weight);
        self.callers.youngest()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        gather::is_full(&self.limits, self.callers.demand.wanted_keys(), self.weight)
    }

    pub(super) fn spare_keys(&self) -> usize {
        self.limits
            .max_batch_size
            .saturating_sub(self.callers.demand.wanted_keys())
    }

    #[inline]
    pub(super) fn has_room(&self, weight: usize) -> bool {
        gather::has_room(&self.limits, self.weight, weight)
    }

    /// Whether a timer or a caller is sure to move it on, so that a newcomer need not look at it.
    #[inline]
    pub(super) fn is_attended(&self) -> bool {
        match self.phase {
            // Each caller must ask for a slot, or it would sleep on when the batch is given up.
            _ if self.is_released() => false,
            Phase::Gathering | Phase::Queued => true,
            Phase::Due { .. } => self.callers.len() > 1,
            _ => false,
        }
    }

    /// Whether its callers have stalled for so long that a newcomer should not share the deadline.
    pub(super) fn is_stale(&self, now: Instant) -> bool {
        let (Phase::Due { since, .. } | Phase::Overdue { since }) = self.phase else {
            return false;
        };
        let Wait::Until(deadline) = self.wait else {
            return true;
        };
        !self.is_attended() && (now - since > (deadline - since) / 4)
    }

    pub(super) fn is_withheld(&self) -> bool {
        matches!(self.wait, Wait::Over(Cause::Suspended))
    }

    pub(super) fn is_released(&self) -> bool {
        !matches!(self.wait, Wait::Until(_))
    }

    /// Whether a newcomer may share its answer. Freshness: unless the function `shares_in_flight`,
    /// whoever calls after a query has begun gets a later one.
    pub(super) fn takes_callers(&self, shares_in_flight: bool) -> bool {
        let is_unbatched = matches!(self.phase, Phase::Unbatched { .. });
        !self.is_released() && !is_unbatched && (shares_in_flight || !self.was_started())
    }

    pub(super) fn was_started(&self) -> bool {
        self.attempt > 0
    }

    /// Whether it is on its way to the backend or there, and so lengthens the period.
    pub(super) fn is_in_flight(&self) -> bool {
        match (self.phase, self.wait) {
            (Phase::Parked(_), _) => false,
            (Phase::Unbatched { is_in_flight, .. }, _) => is_in_flight,
            (Phase::Running(run), _) if run.is_relied_on || run.runner().is_none() => true,
            (_, Wait::Late(late)) => !late.is_settled || self.callers.queued() > 0,
            _ => true,
        }
    }

    /// What `caller`, which has just joined and is being polled, does first.
    pub(super) fn greet(
        &mut self,
        caller: CallerId,
        is_open: bool,
        at: &mut Moment<'_>,
    ) -> Arrival {
        match self.phase {
            _ if self.is_released() => Arrival::Poll,
            _ if is_open && self.is_full() => {
                self.make_due(caller, None, at.now);
                Arrival::Poll
            }
            Phase::Gathering
                if self.tally.calls == 1 && at.scope.period(&self.limits).is_zero() =>
            {
                self.make_due(caller, Some(1), at.now);
                match at.scope.expects_nobody {
                    false => Arrival::Yield,
                    true => Arrival::Requeue,
                }
            }
            Phase::Overdue { .. } => {
                self.phase = Phase::Overdue { since: at.now };
                Arrival::Yield
            }
            Phase::Running(run) if run.is_stalled() => Arrival::Yield,
            _ => Arrival::Wait,
        }
    }

    /// Lets a gathering batch go if its period has passed.
    pub(super) fn check_period(&mut self, at: &mut Moment<'_>) {
        if !matches!(self.phase, Phase::Gathering) {
            return;
        }
        let period = at.scope.period(&self.limits);
        if at.now >= self.opened + period {
            // With no period left, the last batch has just returned, and its callers may call again.
            self.nominate(period.is_zero().then_some(0), at);
        }
    }

    /// It can take no more keys, so it has nothing to wait for.
    pub(super) fn stop_gathering(&mut self, at: &mut Moment<'_>) {
        if matches!(self.phase, Phase::Gathering) {
            self.nominate(None, at);
        }
    }

    pub(super) fn slot_offered(&mut self, at: &mut Moment<'_>) {
        if matches!(self.phase, Phase::Queued) {
            self.nominate(None, at);
        }
    }

    /// `has_slot`: the caller has just taken what [`Step::NeedSlot`] asked for.
    pub(super) fn poll(&mut self, caller: CallerId, has_slot: bool, at: &mut Moment<'_>) -> Step {
        // A running batch's deadline is left to its alarm. A task that has kept the thread past the
        // deadline has also kept the runtime from reading the backend's reply, and the alarm rings
        // only once the runtime has had the chance.
        if !matches!(self.phase, Phase::Running(_)) {
            self.check_deadline(at);
        }
        self.excuse_if_busy(caller, at.now);
        // Only a caller that has been refused the body goes for a batch slot once it is released.
        match self.is_released() && !has_slot {
            true => self.poll_released(caller, at),
            false => self.take_part(caller, has_slot, at),
        }
    }

    /// What `caller` does toward sending the batch.
    fn take_part(&mut self, caller: CallerId, has_slot: bool, at: &mut Moment<'_>) -> Step {
        match self.phase {
            Phase::Running(run) if run.runner() == Some(caller) => self.resume(),
            Phase::Running(run) if run.is_stalled() => self.take_over(caller, has_slot, at),
            Phase::Parked(Resend::Whole) if !at.scope.is_suspended() => {
                self.start(caller, has_slot, at)
            }
            Phase::Gathering | Phase::Running(_) | Phase::Parked(_) => Step::Wait,
            Phase::Unbatched { .. } => Step::RunBody(self.callers.want(caller)),
            // Only the nominee knows that the others have had a turn since it counted them.
            Phase::Due {
                nominee,
                gathered: Some(_),
                ..
            } if nominee != caller => Step::Wait,
            Phase::Due {
                since,
                gathered: Some(gathered),
                ..
            } if self.callers.len() > gathered && at.now < since + MAX_YIELDING => {
                self.make_due(caller, Some(self.callers.len()), since);
                Step::Yield
            }
            // A caller that is about to be dropped, as by a time-out, is polled just once more. It
            // would use up a restart.
            _ if self.next_send == NextSend::Restart && self.callers.gives_way(caller) => {
                Step::Yield
            }
            Phase::Due { .. } | Phase::Overdue { .. } | Phase::Queued => {
                self.start(caller, has_slot, at)
            }
        }
    }

    fn start(&mut self, runner: CallerId, has_slot: bool, at: &mut Moment<'_>) -> Step {
        let (limit, is_paced) = (
            self.limits.max_concurrent_batches,
            at.scope.pacing != Pacing::None,
        );
        // A slot passes from one attempt to the next, but each needs a turn of its own.
        if !has_slot && (is_paced || (limit.is_some() && !self.has_slot())) {
            self.free_slot(at);
            // Set before the caller asks, so that an offer that follows a refusal is not missed.
            self.phase = Phase::Queued;
            let gives_way = self.would_miss_its_deadline(at);
            return Step::NeedSlot {
                limit,
                is_paced,
                gives_way,
            };
        }
        let has_slot = limit.is_some();
        self.set_held(false, at);
        if self.is_too_small() && !is_paced {
            let is_in_flight = true;
            self.phase = Phase::Unbatched {
                is_in_flight,
                has_slot,
            };
            self.tally.unbatched = self.callers.len() as u64;
            self.wake_all(at);
            return self.take_part(runner, has_slot, at);
        }
        match std::mem::replace(&mut self.next_send, NextSend::Restart) {
            NextSend::Restart => self.tally.restarts += 1,
            NextSend::Resend => self.tally.resent += 1,
            NextSend::First => {
                self.tally.sent = Some(FirstSend {
                    keys: self.callers.demand.wanted_keys(),
                    opened: self.opened,
                    at: at.now,
                    stopped: None,
                });
            }
        }
        self.attempt += 1;
        self.keys_sent = self.callers.demand.wanted_keys();
        self.phase = Phase::Running(Run {
            driver: Driver::Runner {
                id: runner,
                attention: Attention::Polling { is_woken: false },
                next_check: at.now + timing::watch_interval(&self.limits),
            },
            began: at.now,
            has_slot,
            is_relied_on: self.is_released(),
        });
        Step::Start(self.attempt, self.callers.demand.subset())
    }

    /// Whether its callers would get `on_timeout`'s error though it started now.
    fn would_miss_its_deadline(&self, at: &Moment<'_>) -> bool {
        // With a margin, or the batches chosen would be just those that a little bad luck makes late.
        let ends = at.now + at.scope.conditions.batch_time * 5 / 4;
        at.scope.has_hard_deadlines && ends >= self.opened + self.limits.max_wait
    }

    /// A batch is sent whatever its size if it is full, or if its callers have found no slot.
    fn is_too_small(&self) -> bool {
        let is_small = Some(self.callers.demand.wanted_keys()) < self.limits.min_batch_size;
        is_small && self.next_send == NextSend::First && !self.is_released() && !self.is_full()
    }

    /// Passes on the duties of a caller that has left, if it had any. Others remain.
    pub(super) fn hand_over(&mut self, left: CallerId, at: &mut Moment<'_>) {
        match self.phase {
            Phase::Running(run) if run.runner() == Some(left) => self.replace_runner(at),
            Phase::Running(_) => self.free_runner_if_unneeded(at),
            Phase::Due {
                nominee, gathered, ..
            } if nominee == left => {
                self.nominate(gathered.map(|callers| callers.saturating_sub(1)), at);
            }
            _ => {}
        }
    }

    /// Its alarm has rung.
    pub(super) fn check(&mut self, is_busy: bool, at: &mut Moment<'_>) {
        self.check_deadline(at);
        self.check_period(at);
        if self.fall_overdue(at) {
            if is_busy && at.now < self.opened + self.limits.max_wait / 2 {
                self.nominate(None, at);
            } else {
                at.effects
                    .push(Effect::WakeAll(self.id, WakeOrder::YoungestFirst));
            }
        }
        self.check_runner(at);
        self.check_lateness(at);
    }

    /// Stops waiting for a nominee that has not come in time. Whether there was one.
    fn fall_overdue(&mut self, at: &mut Moment<'_>) -> bool {
        match self.phase {
            Phase::Due { since, .. } if at.now >= since + TIME_TO_COME => {
                self.free_slot(at);
                self.phase = Phase::Overdue { since };
                true
            }
            _ => false,
        }
    }

    /// When it must next be looked at, should no caller be polled before then.
    pub(super) fn next_alarm(&self, is_open: bool, at: &Moment<'_>) -> Option<Instant> {
        let is_alone = self.callers.len() == 1;
        let for_phase = match self.phase {
            Phase::Gathering => Some(self.opened + at.scope.period(&self.limits)),
            // A lone call starts no timer until it has to wait for the backend.
            Phase::Due { .. } if is_alone && is_open => return None,
            Phase::Running(run) if is_alone && run.is_polling() => return None,
            Phase::Due { since, .. } => Some(since + TIME_TO_COME),
            Phase::Running(run) => self.next_runner_check(&run),
            // Its deadline matters only to other batches.
            Phase::Unbatched {
                is_in_flight,
                has_slot,
            } if !is_in_flight || (at.is_only_batch && !has_slot) => return None,
            Phase::Overdue { .. } | Phase::Queued | Phase::Parked(_) | Phase::Unbatched { .. } => {
                None
            }
        };
        let for_wait = self.next_wait_check(at);
        for_phase.into_iter().chain(for_wait).min()
    }

    /// Asks the youngest caller to start the batch: the oldest is the next to give up.
    fn nominate(&mut self, gathered: Option<usize>, at: &mut Moment<'_>) {
        let nominee = self.callers.youngest();
        at.effects.push(Effect::Wake(self.id, nominee));
        self.make_due(nominee, gathered, at.now);
    }

    fn make_due(&mut self, nominee: CallerId, gathered: Option<usize>, since: Instant) {
        self.phase = Phase::Due {
            since,
            nominee,
            gathered,
            has_slot: self.has_slot(),
        };
    }

    fn has_slot(&self) -> bool {
        matches!(
            self.phase,
            Phase::Due { has_slot: true, .. }
                | Phase::Running(Run { has_slot: true, .. })
                | Phase::Unbatched { has_slot: true, .. }
        )
    }

    /// The phase that follows must be one with no slot.
    fn free_slot(&self, at: &mut Moment<'_>) {
        if self.has_slot() {
            at.effects.push(Effect::FreeSlot(self.id));
        }
    }
}
