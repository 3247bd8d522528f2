//! The calls that may share a batch: one function, one runtime, one scope.
//!
//! Each event takes the lock, lets [`Queue`] decide, and carries out the effects after unlocking.

use std::ptr;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::batch::Batch;
use super::gate::Permit;
use super::state::{Effect, Effects, Queue, Schedule, Step, Suspicion, Ticket};
use super::{Function, Outcome};
use crate::erased::{Part, StoredParts};
use crate::rt::Mutex;
use crate::rt::{self, Runtime, RuntimeId, Timer};

/// In this order, so that what calls only read lies beyond the queue, to which they all write.
#[repr(C)]
pub(super) struct Group {
    pub(super) queue: Mutex<Queue>,
    pub(super) runtime: Runtime,
    /// The hash of the runtime and the scope: this group's key in the map.
    pub(super) fingerprint: u64,
    pub(super) function: &'static Function,
    /// A copy, because every call writes to the count behind `runtime`.
    pub(super) runtime_id: RuntimeId,
    pub(super) scope: StoredParts,
}

impl Group {
    #[inline]
    pub(super) fn serves(
        &self,
        function: &Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
    ) -> bool {
        ptr::eq(self.function, function) && self.runtime_id == runtime && self.scope.equals(scope)
    }

    pub(super) fn poll(&self, ticket: &Ticket, waker: &Waker, mut permit: Option<Permit>) -> Step {
        self.update_now(|queue, now, effects| queue.poll(ticket, waker, &mut permit, now, effects))
    }

    pub(super) fn leave(&self, ticket: &Ticket) {
        self.update_now(|queue, now, effects| queue.leave(ticket, now, effects));
    }

    pub(super) fn suspend(&self, batch: &Batch) {
        self.update_now(|queue, _, effects| queue.suspend(batch, effects));
    }

    /// Whether `outcome` came in time.
    pub(super) fn complete(&self, batch: &Batch, outcome: Outcome) -> bool {
        let mut outcome = Some(outcome);
        self.update_now(|queue, now, effects| queue.end(batch, &mut outcome, now, effects));
        outcome.is_none()
    }

    pub(super) fn wake_runner(&self, batch: &Batch) {
        self.update(|queue, effects| queue.wake_runner(batch, effects));
    }

    pub(super) fn slot_offered(&self, batch: &Batch) {
        self.update_now(|queue, now, effects| queue.slot_offered(batch, now, effects));
    }

    pub(super) fn ring(&self, batch: &Batch, unstarted: Option<Instant>) {
        self.update_now(|queue, now, effects| queue.ring(batch, unstarted, now, effects));
    }

    fn judge(&self, batch: &Batch, suspicion: Suspicion) {
        let has_backlog = self.runtime.has_backlog();
        self.update_now(|queue, now, effects| {
            queue.judge(batch, suspicion, has_backlog, now, effects);
        });
    }

    fn update_now<R>(&self, decide: impl FnOnce(&mut Queue, Instant, &mut Effects) -> R) -> R {
        let _entered = self.runtime.enter();
        // Read under the lock, or a time from before a timer fired would look like a shutdown.
        self.update(|queue, effects| decide(queue, rt::now(), effects))
    }

    fn update<R>(&self, decide: impl FnOnce(&mut Queue, &mut Effects) -> R) -> R {
        let mut effects = Effects::new();
        let decision = decide(&mut self.queue.lock(), &mut effects);
        self.carry_out(&mut effects);
        decision
    }

    pub(super) fn carry_out(&self, effects: &mut Effects) {
        for effect in effects.drain(..) {
            match effect {
                Effect::Wake(waker) => waker.wake(),
                Effect::Discard(waker) => drop(waker),
                Effect::Release(permit) => drop(permit),
                Effect::StartTimer(batch, at) => self.start_timer(&batch, at),
                Effect::Probe(batch, suspicion) => {
                    let probe = move || batch.group.judge(&batch, suspicion);
                    self.runtime.after_ready_tasks(probe);
                }
                Effect::Finish(schedule, now) => self.finish(*schedule, now),
                Effect::Retire => self.function.groups.remove(self),
            }
        }
    }

    fn start_timer(&self, batch: &Arc<Batch>, at: Instant) {
        match Timer::start(at, &Waker::from(Arc::clone(batch))) {
            Some(timer) => {
                let unwanted = self.queue.lock().install(batch, at, timer);
                drop(unwanted);
            }
            None => self.ring(batch, Some(at)),
        }
    }

    fn finish(&self, schedule: Schedule, now: Instant) {
        let batch = &schedule.batch;
        super::telemetry::batch_ended(batch, &schedule.tally, now);
        if let Some(place) = batch.place.get() {
            place.withdraw();
        }
        schedule.dismiss();
    }
}
