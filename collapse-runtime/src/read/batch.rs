//! The shared future: what the callers of one batch hold, and read without a lock.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::keys::KeySet;
use super::machine::{BatchId, Callers, Moves};
use super::shared_run::SharedRuns;
use crate::erased::Erased;
use crate::limit::{Pace, Place};
use crate::observe::{BatchSpan, Cause};
use crate::rt::TaskId;

/// `P` is the partition, about which a batch need know nothing.
pub(super) struct Batch<P> {
    pub(super) partition: Arc<P>,
    /// Names it in its partition only until `end` is set.
    pub(super) id: BatchId,
    /// `max_wait_ms` after it opened.
    pub(super) deadline: Instant,
    pub(super) buffer: Buffer,
    /// Set when it stops taking new keys.
    pub(super) sealed: OnceLock<Arc<Sealed>>,
    /// Those who were in it when it ended. Set just before `end`.
    pub(super) last_callers: OnceLock<Callers>,
    /// Set once, under the partition's lock.
    pub(super) end: OnceLock<End<P>>,
    /// Its place under `max_concurrent_batches`.
    pub(super) place: OnceLock<Place>,
    pub(super) pace: OnceLock<Box<Pace>>,
    pub(super) span: BatchSpan,
    first_task: TaskId,
    /// It has had a caller from any other.
    has_other_tasks: AtomicBool,
}

/// What a batch shares with its halves. A key has the same index in all of them.
pub(super) struct Sealed {
    pub(super) keys: KeySet,
    pub(super) runs: SharedRuns,
}

pub(super) enum End<P> {
    /// One answer for each key.
    Answered(Box<Erased>),
    /// The batch's error, for `on_error`.
    Rejected(Arc<Erased>),
    /// Under `retry_after`: how often it was tried, and its error if there is an `on_error`.
    Refused(u8, Option<Arc<Erased>>),
    /// Its callers go on in these halves.
    Split([Arc<Batch<P>>; 2], Moves),
    /// Every caller has left, or the runtime has shut down.
    Unanswered,
}

/// What a call of the batch function came to.
pub(crate) enum Outcome {
    /// One answer for each key.
    Answered(Box<Erased>),
    /// The batch's error, for `on_error`.
    Rejected(Arc<Erased>),
    /// The same, but `split_if` takes it for one key's fault.
    BadKey(Arc<Erased>),
    /// The pause that `retry_after` gives, and the error if there is an `on_error`.
    Refused(Duration, Option<Arc<Erased>>),
    Failed(Cause),
}

impl<P> Batch<P> {
    pub(super) fn new(partition: Arc<P>, id: BatchId, deadline: Instant) -> Arc<Self> {
        Arc::new(Self {
            partition,
            id,
            deadline,
            sealed: OnceLock::new(),
            buffer: Buffer::default(),
            last_callers: OnceLock::new(),
            end: OnceLock::new(),
            place: OnceLock::new(),
            pace: OnceLock::new(),
            span: BatchSpan::default(),
            first_task: TaskId::current(),
            has_other_tasks: AtomicBool::new(false),
        })
    }

    /// Each caller does this as it joins, outside any lock.
    #[inline]
    pub(super) fn welcome(&self, function: &str) {
        self.note_task();
        self.span.link_caller(function);
    }

    /// A caller is being polled, perhaps by another task than before.
    #[inline]
    pub(super) fn note_task(&self) {
        if self.only_task().is_some_and(|it| it != TaskId::current()) {
            self.has_other_tasks.store(true, Relaxed);
        }
    }

    /// The task of all its callers, if they have one.
    #[inline]
    pub(super) fn only_task(&self) -> Option<TaskId> {
        (!self.has_other_tasks.load(Relaxed)).then_some(self.first_task)
    }

    /// A half of this batch, with the same keys and deadline.
    pub(super) fn half(&self, id: BatchId) -> Arc<Self> {
        let half = Self::new(Arc::clone(&self.partition), id, self.deadline);
        half.sealed.get_or_init(|| Arc::clone(self.sealed()));
        half.has_other_tasks.store(true, Relaxed);
        half
    }

    #[inline]
    pub(super) fn sealed(&self) -> &Arc<Sealed> {
        self.sealed.get().expect("the batch is sealed")
    }
}
