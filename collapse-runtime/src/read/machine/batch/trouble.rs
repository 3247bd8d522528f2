//! A batch that is late, hung, failed or abandoned.
//!
//! In each case its callers are *released*: any that finds a slot leaves to run the body. Those
//! that find none stay, and only for them is anything kept running or sent again.

use std::time::Instant;

use super::{Batch, Moment};
use crate::control::{self, Admission, Lesson};
use crate::gather;
use crate::observe::Cause;
use crate::read::machine::callers::{CallerId, Callers, Moves};
use crate::read::machine::effect::{
    AttemptId, BatchId, Effect, Release, Step, Tally, Trouble, WakeOrder,
};
use crate::read::machine::phase::{Driver, Late, NextSend, Phase, Resend, Run, Wait};
use crate::read::machine::timing::{PATIENCE_WITH_A_TASK, TIME_TO_COME};

impl Batch {
    pub(super) fn check_deadline(&mut self, at: &mut Moment<'_>) {
        let Wait::Until(deadline) = self.wait else {
            return;
        };
        if at.now < deadline || self.callers.len() == 0 || self.is_held {
            return;
        }
        if matches!(self.phase, Phase::Unbatched { .. }) {
            self.free_slot(at);
            self.phase = Phase::Unbatched {
                is_in_flight: false,
                has_slot: false,
            };
            return;
        }
        if matches!(self.phase, Phase::Running(_)) && !at.scope.has_hard_deadlines {
            let patience_ends = self.opened + at.scope.conditions.patience(self.is_probe);
            if at.now < patience_ends {
                (self.wait, self.was_awaited_longer) = (Wait::Until(patience_ends), true);
                return;
            }
        }
        self.wait = Wait::Late(Late {
            deadline,
            noticed: at.now,
            is_blamed: false,
            is_settled: false,
        });
        self.wake_all(at);
        self.callers.new_occasion();
        if self.callers.len() > 1 {
            self.fall_overdue(at);
        }
        if !matches!(self.phase, Phase::Running(_) | Phase::Overdue { .. }) {
            self.park(Resend::Whole, at);
            self.blame_backend(at);
        }
    }

    /// Gives a late batch more time if it was waiting for a turn on a busy thread, and not for the
    /// backend. No caller loses by that: one with a free thread would have acted on the deadline.
    pub(super) fn excuse_if_busy(&mut self, caller: CallerId, now: Instant) {
        let Wait::Late(late) = self.wait else {
            return;
        };
        let was_waiting_for_a_turn = match self.phase {
            Phase::Running(run) => run.runner() == Some(caller) && was_woken_in_time(&run, &late),
            Phase::Overdue { .. } => self.callers.len() > 1,
            _ => false,
        };
        if was_waiting_for_a_turn && !late.is_blamed && now >= late.deadline + TIME_TO_COME {
            self.wait = Wait::Until(now + self.limits.max_wait / 4);
        }
    }

    /// An answer that may be there already comes before the body.
    pub(super) fn poll_released(&mut self, caller: CallerId, at: &mut Moment<'_>) -> Step {
        if let Phase::Running(run) = self.phase {
            let may_be_answered = match self.wait {
                Wait::Late(late) if !run.is_relied_on => was_woken_in_time(&run, &late),
                _ => run.unanswered_wake().is_some(),
            };
            let is_unblamed = matches!(self.wait, Wait::Late(late) if !late.is_blamed);
            if run.runner() == Some(caller) {
                if may_be_answered {
                    return self.resume();
                }
            } else if is_unblamed
                && (may_be_answered || run.runner().is_none())
                && self.callers.gives_way(caller)
            {
                return Step::Yield;
            }
        }
        self.release(caller, at).map_or(Step::Wait, Step::TryBody)
    }

    /// The terms on which `caller` may leave for the body, if it may.
    pub(super) fn release(&mut self, caller: CallerId, at: &mut Moment<'_>) -> Option<Release> {
        let (cause, is_settled) = match self.wait {
            Wait::Until(_) => return None,
            Wait::Late(late) => (Cause::Timeout, late.is_settled),
            Wait::Over(cause) => (cause, true),
        };
        self.blame_backend(at);
        // The attempt ends if its runner leaves, so the runner goes only if all the others can too.
        let room = match self.phase {
            Phase::Running(run) if run.runner() != Some(caller) => 1,
            Phase::Running(_) if is_settled => 1 + self.callers.queued_besides(caller),
            Phase::Running(_) => self.callers.demand.wanted_keys(),
            _ => 1,
        };
        Some(Release {
            cause,
            room,
            want: self.callers.want(caller),
        })
    }

    /// `caller` did not find `room` slots free. It queues for one unless it needed room for others.
    pub(crate) fn refused(&mut self, caller: CallerId, room: usize, at: &mut Moment<'_>) -> Step {
        self.callers.set_queued(caller, room == 1);
        if let Phase::Running(run) = &mut self.phase {
            run.is_relied_on = true;
            if run.runner() == Some(caller) {
                // It tried for a slot in place of polling its batch future. If the backend had woken
                // it by then, no second wake will come, so it must be polled again.
                return run
                    .unanswered_wake()
                    .map_or(Step::WaitAsRunner, |_| Step::Yield);
            }
        }
        self.take_part(caller, false, at)
    }

    /// A released runner stays for the others. Once none of them queues, it may go too.
    pub(super) fn free_runner_if_unneeded(&self, at: &mut Moment<'_>) {
        let Phase::Running(run) = self.phase else {
            return;
        };
        let is_unneeded = |runner: &CallerId| self.callers.queued_besides(*runner) == 0;
        let runner = run
            .runner()
            .filter(|_| self.is_released())
            .filter(is_unneeded);
        if let Some(runner) = runner {
            at.effects.push(Effect::Wake(self.id, runner));
        }
    }

    pub(super) fn next_wait_check(&self, at: &Moment<'_>) -> Option<Instant> {
        match (self.wait, self.phase) {
            (Wait::Until(_), _) if self.is_held => None,
            (Wait::Until(deadline), _) if self.callers.len() > 0 => Some(deadline),
            (_, Phase::Parked(_)) => None,
            (Wait::Late(late), _) if !late.is_settled => Some(late.noticed + TIME_TO_COME),
            _ => self.seems_hung_at(at),
        }
    }

    pub(super) fn check_lateness(&mut self, at: &mut Moment<'_>) {
        if let Wait::Late(late) = &mut self.wait {
            if !late.is_settled && at.now >= late.noticed + TIME_TO_COME {
                late.is_settled = true;
                self.free_runner_if_unneeded(at);
            }
        }
        let may_be_dropped = self.is_released() || self.callers.len() == 0;
        if may_be_dropped && self.seems_hung_at(at).is_some_and(|hung| at.now >= hung) {
            self.give_up_attempt(at);
        }
    }

    fn seems_hung_at(&self, at: &Moment<'_>) -> Option<Instant> {
        let Phase::Running(run) = self.phase else {
            return None;
        };
        let conditions = &at.scope.conditions;
        let patience = conditions.time_to_hang(self.limits.max_wait, self.hangs);
        if self.outlives_its_callers() {
            return Some(run.began + patience.max(PATIENCE_WITH_A_TASK));
        }
        match run.unanswered_wake() {
            // The backend has responded, so it is the runner that is slow. That time does not count
            // toward a hang, and this is only when to look again.
            Some(_) => {
                Some(at.now + patience).filter(|_| !run.is_stalled() && self.callers.len() > 1)
            }
            None => Some(run.began + patience),
        }
    }

    fn give_up_attempt(&mut self, at: &mut Moment<'_>) {
        self.blame_backend(at);
        self.teach(control::Ending::Dropped, at);
        self.hangs = self.hangs.saturating_add(1);
        // The runner must drop its future. If it finds no slot, it sends the batch again.
        match self.phase {
            Phase::Running(Run {
                driver: Driver::Runner { id, .. },
                ..
            }) => at.effects.push(Effect::Wake(self.id, id)),
            _ => self.wake_all(at),
        }
        self.end_send(Resend::Whole, at);
    }

    /// The batch function returned an error or panicked.
    pub(crate) fn fail(&mut self, attempt: AttemptId, cause: Cause, at: &mut Moment<'_>) {
        if !self.is_running(attempt) {
            return;
        }
        if self.halves_before_bodies(at) {
            self.fail_under_a_rate(at);
        } else {
            self.wait = Wait::Over(cause);
            self.teach(control::Ending::Failed, at);
            self.end_send(Resend::InHalves, at);
            self.wake_all(at);
            self.report(Trouble::Failed, at);
        }
    }

    pub(super) fn abandon(&mut self, at: &mut Moment<'_>) {
        if !self.is_released() {
            self.wait = Wait::Over(Cause::Abandoned);
        }
        self.end_send(Resend::Whole, at);
        self.wake_all(at);
        self.report(Trouble::Abandoned, at);
    }

    /// Has it sent, if its callers have nothing else to wait for, or queue while batching is not suspended.
    pub(crate) fn review(&mut self, at: &mut Moment<'_>) {
        match self.phase {
            Phase::Parked(Resend::Whole) if !self.is_released() => self.nominate(None, at),
            Phase::Parked(_) if !self.is_released() => {}
            Phase::Parked(Resend::Whole)
                if !at.scope.is_suspended() && self.callers.queued() > 0 =>
            {
                self.nominate(None, at);
            }
            Phase::Parked(Resend::InHalves) if !at.scope.is_suspended() => self.wake_all(at),
            _ => {}
        }
    }

    /// Its callers in two groups, if it has failed and should now be sent again in halves.
    pub(crate) fn cut_in_two(&self) -> Option<([Callers; 2], Moves)> {
        let keys = self.callers.demand.wanted_keys();
        let is_due = matches!(self.phase, Phase::Parked(Resend::InHalves)) && self.can_be_halved();
        let cut = is_due.then(|| self.callers.demand.wanted().nth(gather::midpoint(keys)))??;
        Some(self.callers.split(cut))
    }

    /// Two keys are not worth it: a half of one key is left to the body, if its callers are released.
    fn can_be_halved(&self) -> bool {
        self.callers.demand.wanted_keys() > 2 || !self.is_released()
    }

    pub(crate) fn half(&self, id: BatchId, callers: Callers, now: Instant) -> Self {
        let is_single = callers.demand.wanted_keys() == 1 && self.is_released();
        Self {
            phase: Phase::Parked(if is_single {
                Resend::Never
            } else {
                Resend::Whole
            }),
            wait: self.wait,
            opened: self.opened,
            next_send: NextSend::Resend,
            tally: Tally {
                is_reported: true,
                ..Tally::default()
            },
            ..Self::new(id, self.limits, Admission::Send, callers, now)
        }
    }

    fn blame_backend(&mut self, at: &mut Moment<'_>) {
        let Wait::Late(
            late @ Late {
                is_blamed: false, ..
            },
        ) = &mut self.wait
        else {
            return;
        };
        late.is_blamed = true;
        let (after, was_sent) = (self.limits.max_wait, self.was_started());
        self.report(Trouble::TimedOut { after, was_sent }, at);
    }

    /// The attempt is over and is not restarted. A further one would be a re-send.
    pub(super) fn end_send(&mut self, resend: Resend, at: &mut Moment<'_>) {
        self.tally.stop_clock(at.now);
        self.next_send = NextSend::Resend;
        self.park(resend, at);
    }

    pub(super) fn park(&mut self, resend: Resend, at: &mut Moment<'_>) {
        if self.limits.max_concurrent_batches.is_some() {
            at.effects.push(Effect::FreeSlot(self.id));
        }
        if matches!(self.phase, Phase::Running(run) if run.runner().is_none()) {
            at.effects.push(Effect::Cancel(self.id));
        }
        self.phase = Phase::Parked(resend);
    }

    /// The runner first, so that it can see whether there are slots for all before any is taken.
    pub(super) fn wake_all(&self, at: &mut Moment<'_>) {
        let runner = match self.phase {
            Phase::Running(run) => run.runner(),
            _ => None,
        };
        at.effects
            .push(Effect::WakeAll(self.id, WakeOrder::OldestAfter(runner)));
    }

    pub(super) fn report(&mut self, trouble: Trouble, at: &mut Moment<'_>) {
        if !std::mem::replace(&mut self.tally.is_reported, true) {
            at.effects.push(Effect::Report(self.id, trouble));
        }
    }

    /// Tells the controller how the current attempt has ended. A probe reports even if it was never sent.
    pub(crate) fn teach(&mut self, ending: control::Ending, at: &mut Moment<'_>) {
        let began = match self.phase {
            Phase::Running(run) => run.began,
            _ if self.is_probe => at.now,
            _ => return,
        };
        // These callers have asked for an error, so no body should take a late batch's place.
        let is_shed = ending == control::Ending::Dropped && at.scope.has_hard_deadlines;
        at.effects.lesson = (!is_shed || self.is_probe).then_some(Lesson {
            began,
            keys: self.callers.demand.wanted_keys().max(1),
            ending,
            is_probe: std::mem::take(&mut self.is_probe),
            was_awaited_longer: std::mem::take(&mut self.was_awaited_longer),
        });
    }
}

/// Whether the backend woke the runner by the time that the deadline was noticed. After a busy
/// spell, the timers for both fire in one turn of the runtime, in either order.
fn was_woken_in_time(run: &Run, late: &Late) -> bool {
    run.unanswered_wake()
        .is_some_and(|woken| woken <= late.noticed + TIME_TO_COME)
}
