//! An attempt under way: watching its runner, and replacing one that is dropped or stalls.

use std::time::Instant;

use super::{Batch, Moment};
use crate::control;
use crate::read::machine::callers::CallerId;
use crate::read::machine::effect::{AttemptId, Effect, Step, Suspicion, WakeOrder};
use crate::read::machine::phase::{Attention, Driver, Phase, Resend, Run};
use crate::read::machine::timing::{self, TIME_TO_COME};

impl Batch {
    /// The run, if `attempt` has not been given up or replaced.
    pub(super) fn run_of(&mut self, attempt: AttemptId) -> Option<&mut Run> {
        match &mut self.phase {
            Phase::Running(run) if attempt == self.attempt => Some(run),
            _ => None,
        }
    }

    pub(super) fn resume(&mut self) -> Step {
        if let Some(run) = self.run_of(self.attempt) {
            run.set_attention(Attention::Polling { is_woken: false });
        }
        Step::Resume(self.attempt)
    }

    /// The batch future returned `Pending` to `runner`.
    pub(crate) fn pause(
        &mut self,
        runner: CallerId,
        attempt: AttemptId,
        at: &mut Moment<'_>,
    ) -> Step {
        let Some(run) = self.run_of(attempt) else {
            return Step::Yield;
        };
        run.set_attention(match run.attention() {
            Some(Attention::Polling { is_woken: true }) => Attention::Woken(at.now),
            _ => Attention::Asleep,
        });
        self.release(runner, at)
            .map_or(Step::WaitAsRunner, Step::TryBody)
    }

    /// The attempt now has a task of its own. Whether it is still wanted.
    pub(crate) fn detach(&mut self, attempt: AttemptId) -> bool {
        let run = self.run_of(attempt);
        run.map(|run| run.driver = Driver::Task).is_some()
    }

    /// Whether it goes on with no callers, to keep its slot while its work may be going on.
    pub(crate) fn outlives_its_callers(&self) -> bool {
        matches!(self.phase, Phase::Running(run) if run.has_slot && run.runner().is_none())
    }

    pub(crate) fn backend_woke(&mut self, at: &mut Moment<'_>) {
        let Phase::Running(Run {
            driver: Driver::Runner { id, attention, .. },
            ..
        }) = &mut self.phase
        else {
            return;
        };
        *attention = match *attention {
            Attention::Polling { .. } => Attention::Polling { is_woken: true },
            Attention::Asleep => Attention::Woken(at.now),
            Attention::Woken(_) | Attention::Stalled { .. } => return,
        };
        at.effects.push(Effect::Wake(self.id, *id));
        self.callers.new_occasion();
    }

    pub(super) fn next_runner_check(&self, run: &Run) -> Option<Instant> {
        match run.driver {
            Driver::Runner {
                attention: Attention::Stalled { since, .. },
                ..
            } => run.has_slot.then_some(since + TIME_TO_COME),
            // A lone runner's stall hurts nobody, unless it keeps a slot from other batches.
            Driver::Runner { next_check, .. } => {
                (self.callers.len() > 1 || run.has_slot).then_some(next_check)
            }
            Driver::Task => None,
        }
    }

    /// Suspects a runner that has left a wake unanswered for a whole interval.
    pub(super) fn check_runner(&mut self, at: &mut Moment<'_>) {
        let Phase::Running(Run {
            driver:
                Driver::Runner {
                    attention,
                    next_check,
                    ..
                },
            has_slot,
            ..
        }) = &mut self.phase
        else {
            return;
        };
        let interval = timing::watch_interval(&self.limits);
        match *attention {
            // Nobody has come to take over.
            Attention::Stalled { since, .. } if *has_slot && at.now >= since + TIME_TO_COME => {
                *has_slot = false;
                at.effects.push(Effect::FreeSlot(self.id));
            }
            _ if at.now < *next_check => return,
            Attention::Woken(woken) if at.now >= woken + interval => {
                at.effects
                    .push(Effect::CheckStall(self.id, Suspicion(woken)));
            }
            _ => {}
        }
        *next_check = at.now + interval;
    }

    /// The runtime's ready tasks have had a turn since the suspicion. A runner that has still not
    /// come is stalled, unless it may be in a queue that those tasks overtake (`has_backlog`): the
    /// runtime's global one, or that of its own task's futures.
    pub(crate) fn judge(&mut self, suspicion: Suspicion, has_backlog: bool, at: &mut Moment<'_>) {
        let (Suspicion(woken), Phase::Running(run)) = (suspicion, &mut self.phase) else {
            return;
        };
        let is_excused = has_backlog && at.now < woken + self.limits.max_wait / 2;
        if run.attention() == Some(Attention::Woken(woken)) && !is_excused {
            run.set_attention(Attention::Stalled {
                woken,
                since: at.now,
            });
            at.effects
                .push(Effect::WakeAll(self.id, WakeOrder::YoungestFirst));
        }
    }

    /// A runner whose task is busy with thousands of other futures looks stalled too. But then the
    /// caller in that task who would replace it gives way, and the runner comes back first.
    pub(super) fn take_over(
        &mut self,
        caller: CallerId,
        has_slot: bool,
        at: &mut Moment<'_>,
    ) -> Step {
        if self.callers.gives_way(caller) {
            Step::Yield
        } else if self.has_lost_too_many(at) {
            self.poll_released(caller, at)
        } else {
            self.start(caller, has_slot, at)
        }
    }

    /// The runner has left.
    pub(super) fn replace_runner(&mut self, at: &mut Moment<'_>) {
        if self.is_released() && self.callers.queued() == 0 {
            self.teach(control::Ending::Dropped, at);
            self.park(Resend::Whole, at);
            self.wake_all(at);
        } else if !self.has_lost_too_many(at) {
            self.callers.new_occasion();
            self.nominate(None, at);
        }
    }

    /// Counts a lost runner, and abandons the batch if that was one too many.
    fn has_lost_too_many(&mut self, at: &mut Moment<'_>) -> bool {
        self.lost_runners += 1;
        if self.lost_runners >= timing::most_lost_runners(self.callers.demand.wanted_keys()) {
            self.lost_runners = 0;
            self.abandon(at);
        }
        self.lost_runners == 0
    }
}
