//! All that can happen to a batch after a call has joined it.
//!
//! Each event does nothing once the batch has ended, so that it can touch nothing of a newer batch
//! with the same id. Dropping a waker may run foreign code, so an event gives back those that it is
//! done with, to be dropped after unlocking.

use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Instant;

use super::{Batch, Event};
use crate::limit::{Pace, Slot};
use crate::read::batch::Outcome;
use crate::read::machine::{AttemptId, BatchId, CallerId, Effects, Machine, Step, Suspicion};
use crate::rt::{Task, TaskId, Timer};

/// What a caller has taken so that its batch may start: a turn, a slot, or both.
pub(in crate::read) struct Permit(Option<Slot>);

/// From its callers.
impl Batch {
    /// The slot of the `permit` is taken if the batch starts with it.
    pub(in crate::read) fn poll(
        &self,
        caller: CallerId,
        waker: &Waker,
        permit: &mut Option<Permit>,
    ) -> Step {
        self.ask(caller, waker, |event| {
            let machine = &mut event.ledger.machine;
            let step = machine.poll(
                self.id,
                caller,
                permit.is_some(),
                event.now,
                &mut event.agenda.effects,
            );
            let starts = matches!(step, Step::Start(..) | Step::RunBody(_));
            if let (Some(Permit(slot)), true) = (permit, starts) {
                // First, because an effect may free the slot that the batch had before.
                event.apply_effects();
                let held = &mut event.ledger.entry(self.id).slot;
                *held = held.take().or_else(|| slot.take());
            }
            step
        })
    }

    pub(in crate::read) fn refused(&self, caller: CallerId, room: usize, waker: &Waker) -> Step {
        self.ask(caller, waker, |event| {
            let machine = &mut event.ledger.machine;
            machine.refused(self.id, caller, room, event.now, &mut event.agenda.effects)
        })
    }

    /// Whether the caller was still in this batch.
    pub(in crate::read) fn leave(&self, caller: CallerId) -> bool {
        let left = self.event(&mut None, |event| {
            let unwanted = event.ledger.set_waker(self.id, caller, None);
            let machine = &mut event.ledger.machine;
            machine.leave(self.id, caller, event.now, &mut event.agenda.effects);
            unwanted
        });
        left.is_some()
    }

    /// If it cannot have both the slot and the turn that it needs, it takes neither, and queues.
    pub(in crate::read) fn take_permit(
        self: &Arc<Self>,
        limit: Option<usize>,
        is_paced: bool,
        gives_way: bool,
    ) -> Option<Permit> {
        let permit = match limit {
            Some(limit) => self.take_slot(limit, gives_way).map(Some).map(Permit),
            None => Some(Permit(None)),
        };
        if !is_paced {
            return permit;
        }
        let pace = self
            .pace
            .get_or_init(|| Box::new(Pace::new(self.link().clone())));
        if permit.is_some() && pace.take_turn(gives_way, &self.relay(Machine::slot_offered)) {
            return permit;
        }
        self.tell(|machine, id, now, effects| machine.queued(id, permit.is_some(), now, effects));
        None
    }

    /// Takes a slot under `max_concurrent_batches`, or queues for one. The machine gives it back in
    /// every case, so it never lapses.
    fn take_slot(self: &Arc<Self>, limit: usize, gives_way: bool) -> Option<Slot> {
        let new_place = || self.link().monitor.batch_place(&self.link().runtime);
        let place = self.place.get_or_init(new_place);
        if gives_way {
            place.give_way();
        }
        place.enter(limit, &self.relay(Machine::slot_offered))
    }
}

/// From its attempts.
impl Batch {
    pub(in crate::read) fn pause(&self, runner: CallerId, attempt: AttemptId) -> Step {
        self.tell(|machine, id, now, effects| machine.pause(id, runner, attempt, now, effects))
            .unwrap_or(Step::Collect)
    }

    pub(in crate::read) fn detach(&self, attempt: AttemptId, task: Task) {
        let mut task = Some(task);
        self.event(&mut None, |event| {
            let machine = &mut event.ledger.machine;
            if machine.detach(self.id, attempt, event.now, &mut event.agenda.effects) {
                mem::swap(&mut event.ledger.entry(self.id).task, &mut task);
            }
        });
    }

    /// Whether the batch was still waiting for it. `runner` goes on by itself, so it is not woken:
    /// in a `FuturesUnordered` that would put it ahead of the others for whatever it awaits next.
    pub(in crate::read) fn finish(
        &self,
        attempt: AttemptId,
        runner: Option<CallerId>,
        outcome: Outcome,
        unanswered_keys: usize,
    ) -> bool {
        let finished = self.event(&mut Some(outcome), |event| {
            let unwanted = runner.and_then(|runner| event.ledger.set_waker(self.id, runner, None));
            let (machine, effects) = (&mut event.ledger.machine, &mut event.agenda.effects);
            match event.reply {
                Some(Outcome::Failed(cause)) => {
                    machine.failed(self.id, attempt, *cause, event.now, effects)
                }
                Some(Outcome::BadKey(_)) => {
                    machine.found_bad_key(self.id, attempt, event.now, effects)
                }
                Some(Outcome::Refused(..)) => {
                    machine.paused_by_service(self.id, attempt, event.now, effects)
                }
                _ => machine.replied(self.id, unanswered_keys, event.now, effects),
            }
            unwanted
        });
        finished.is_some()
    }

    /// The waker for the batch future. Its wakes pass through the machine, which can thus tell a
    /// runner that waits for the backend from one that was woken and is not being polled.
    pub(in crate::read) fn runner_waker(self: &Arc<Self>) -> Waker {
        self.relay(Machine::backend_woke)
    }
}

/// Chores, and the events that they lead to.
impl Batch {
    pub(super) fn free_slot(&self, slot: Option<Slot>) {
        if let Some(place) = self.place.get() {
            place.withdraw();
        }
        if let Some(pace) = self.pace.get() {
            pace.withdraw();
        }
        drop(slot);
    }

    pub(super) fn check_stall(self: Arc<Self>, suspicion: Suspicion) {
        self.link().runtime.clone().after_ready_tasks(move || {
            let has_backlog =
                self.link().runtime.census().queued_tasks > 0 || self.is_in_busy_task();
            self.tell(|machine, id, now, effects| {
                machine.judge(id, suspicion, has_backlog, now, effects)
            });
        });
    }

    pub(super) fn start_timer(self: &Arc<Self>, at: Instant) {
        let Some(timer) = Timer::start(at, &Waker::from(Arc::clone(self))) else {
            return self.ring(Some(at));
        };
        let mut ledger = self.partition.ledger.lock();
        let unwanted = match self.end.get() {
            None => ledger.entry(self.id).alarm.install(at, timer),
            Some(_) => Some(timer),
        };
        drop((ledger, unwanted));
    }

    /// If so, a caller that has not come is most likely in line, and the others would only queue behind it.
    /// Under `on_timeout` that guess is not made, since a wrong one could cost them an error.
    fn is_in_busy_task(&self) -> bool {
        let _entered = self.link().runtime.enter();
        !self.partition.function.options.on_timeout && self.only_task().is_some_and(TaskId::is_busy)
    }

    fn ring(&self, unstarted: Option<Instant>) {
        let is_busy = self.is_in_busy_task();
        self.event(&mut None, |event| {
            let rung = event.ledger.entry(self.id).alarm.ring(event.now, unstarted);
            let machine = &mut event.ledger.machine;
            match rung {
                Ok(()) => {
                    machine.alarm_rang(self.id, is_busy, event.now, &mut event.agenda.effects)
                }
                Err(_) => machine.runtime_gone(self.id, event.now, &mut event.agenda.effects),
            }
        });
    }
}

impl Batch {
    /// An event from a caller that is being polled, which is told its next step.
    fn ask(
        &self,
        caller: CallerId,
        waker: &Waker,
        decide: impl FnOnce(&mut Event<'_>) -> Step,
    ) -> Step {
        self.note_task();
        let step = self.event(&mut None, |event| {
            // Taken first, because it needs no wake for what it brings about itself.
            let old = event.ledger.set_waker(self.id, caller, None);
            let step = decide(event);
            event.apply_effects();
            let (kept, discarded) = match (&step, old) {
                (Step::Yield | Step::Collect | Step::RunBody(_), old) => (None, old),
                (_, Some(old)) if old.will_wake(waker) => (Some(old), None),
                (_, old) => (Some(waker.clone()), old),
            };
            if kept.is_some() {
                event.ledger.set_waker(self.id, caller, kept);
            }
            (step, discarded)
        });
        step.map_or(Step::Collect, |(step, _discarded)| step)
    }

    /// An event that concerns the machine alone.
    pub(super) fn tell<R>(
        &self,
        decide: impl FnOnce(&mut Machine, BatchId, Instant, &mut Effects) -> R,
    ) -> Option<R> {
        self.event(&mut None, |event| {
            decide(
                &mut event.ledger.machine,
                self.id,
                event.now,
                &mut event.agenda.effects,
            )
        })
    }

    fn event<R>(
        &self,
        reply: &mut Option<Outcome>,
        decide: impl FnOnce(&mut Event<'_>) -> R,
    ) -> Option<R> {
        self.update(reply, |event| {
            self.end.get().is_none().then(|| {
                event.ledger.merge_buffer(self.id, event.agenda);
                decide(event)
            })
        })
    }

    fn relay(self: &Arc<Self>, event: Signal) -> Waker {
        let batch = Arc::downgrade(self);
        Waker::from(Arc::new(Relay { batch, event }))
    }
}

/// The batch is the waker of its own timer.
impl Wake for Batch {
    fn wake(self: Arc<Self>) {
        self.ring(None);
    }
}

type Signal = fn(&mut Machine, BatchId, Instant, &mut Effects);

/// Turns a wake into an event.
struct Relay {
    /// Weak, because a pooled connection keeps its last waker and would keep the answers with it.
    batch: Weak<Batch>,
    event: Signal,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(batch) = self.batch.upgrade() {
            batch.tell(self.event);
        }
    }
}
