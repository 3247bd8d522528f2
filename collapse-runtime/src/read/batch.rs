//! The shared future: what the callers of one batch hold, and read without a lock.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::keys::KeySet;
use super::machine::{BatchId, Demand, Moves};
use super::shared_run::SharedRuns;
use crate::erased::Erased;
use crate::limit::{Pace, Place};
use crate::observe::{BatchSpan, Cause};
use crate::rt::Runtime;

/// `P` is the partition, about which a batch need know nothing.
pub(super) struct Batch<P> {
    pub(super) partition: Arc<P>,
    /// Not kept by the partition, which may rest for longer than its runtime lives.
    pub(super) runtime: Runtime,
    /// Names it in its partition only until `end` is set.
    pub(super) id: BatchId,
    /// `max_wait_ms` after it opened.
    pub(super) deadline: Instant,
    /// Set when it stops taking new keys.
    pub(super) sealed: OnceLock<Arc<Sealed>>,
    /// Set once, under the partition's lock.
    pub(super) end: OnceLock<End<P>>,
    /// Its place under `max_concurrent_batches`.
    pub(super) place: OnceLock<Place>,
    pub(super) pace: OnceLock<Box<Pace>>,
    pub(super) span: BatchSpan,
}

/// What a batch shares with its halves. A key has the same index in all of them.
pub(super) struct Sealed {
    pub(super) keys: KeySet,
    pub(super) runs: SharedRuns,
}

pub(super) enum End<P> {
    /// One answer for each key, and how many callers each has.
    Answered(Box<Erased>, Demand),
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
    pub(super) fn new(
        partition: Arc<P>,
        runtime: Runtime,
        id: BatchId,
        deadline: Instant,
    ) -> Arc<Self> {
        Arc::new(Self {
            partition,
            runtime,
            id,
            deadline,
            sealed: OnceLock::new(),
            end: OnceLock::new(),
            place: OnceLock::new(),
            pace: OnceLock::new(),
            span: BatchSpan::default(),
        })
    }

    #[inline]
    pub(super) fn sealed(&self) -> &Arc<Sealed> {
        self.sealed.get().expect("the batch is sealed")
    }
}
