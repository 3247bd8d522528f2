//! The shared future: what the callers of one batch hold, and read without a lock.

use std::sync::{Arc, OnceLock, Weak};
use std::task::{Wake, Waker};

use tokio::time::Instant;

use super::Erased;
use super::fallback::SharedRuns;
use super::gate::{Permit, Place};
use super::group::Group;
use super::keys::KeySet;
use super::state::{BatchId, Demand};
use crate::config::Limits;
use crate::observe::{BatchSpan, Cause};

pub(super) struct Batch {
    pub(super) group: Arc<Group>,
    /// Names this batch in its group only until `ending` is set; then the id is used again.
    pub(super) id: BatchId,
    /// The settings in force when the batch opened.
    pub(super) limits: Limits,
    pub(super) deadline: Instant,
    /// Set when the batch stops taking new keys.
    pub(super) keys: OnceLock<KeySet>,
    /// Set once, under the group's lock.
    pub(super) ending: OnceLock<Ending>,
    /// Its turn under `max_concurrent_batches`.
    pub(super) place: OnceLock<Place>,
    pub(super) shared_runs: SharedRuns,
    pub(super) span: BatchSpan,
}

pub(super) struct Ending {
    pub(super) outcome: Outcome,
    pub(super) demand: Demand,
}

pub(crate) enum Outcome {
    /// One answer for each slot.
    Answered(Box<Erased>),
    /// The batch's error, for `on_error`.
    Rejected(Arc<Erased>),
    Failed(Cause),
    /// Every caller left.
    Unwanted,
}

impl Batch {
    pub(super) fn new(group: Arc<Group>, id: BatchId, limits: Limits, opened: Instant) -> Self {
        Self {
            group,
            id,
            limits,
            deadline: opened + limits.max_wait,
            keys: OnceLock::new(),
            ending: OnceLock::new(),
            place: OnceLock::new(),
            shared_runs: SharedRuns::default(),
            span: BatchSpan::default(),
        }
    }

    #[inline]
    pub(super) fn sealed_keys(&self) -> &KeySet {
        self.keys.get().expect("the batch is sealed")
    }

    /// The waker for the batch future. Wakes pass through the group, which can thus tell a runner
    /// that waits for the backend from one that was woken and is not being polled.
    pub(super) fn runner_waker(self: &Arc<Self>) -> Waker {
        self.signal(Group::wake_runner)
    }

    /// Takes a batch slot, or queues for one.
    pub(super) fn try_take_slot(self: &Arc<Self>, limit: usize) -> Option<Permit> {
        let Group {
            function, runtime, ..
        } = &*self.group;
        let place = self
            .place
            .get_or_init(|| function.batch_gates.place(runtime));
        place.try_enter(
            limit,
            self.limits.max_wait,
            &self.signal(Group::slot_offered),
        )
    }

    fn signal(self: &Arc<Self>, deliver: fn(&Group, &Batch)) -> Waker {
        let batch = Arc::downgrade(self);
        Waker::from(Arc::new(Signal { batch, deliver }))
    }
}

/// The batch is the waker of its own timer.
impl Wake for Batch {
    fn wake(self: Arc<Self>) {
        self.group.ring(&self, None);
    }
}

struct Signal {
    /// Weak, because a pooled connection keeps its last waker and would keep the answers with it.
    batch: Weak<Batch>,
    deliver: fn(&Group, &Batch),
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(batch) = self.batch.upgrade() {
            (self.deliver)(&batch.group, &batch);
        }
    }
}
