//! The decisions: when a batch leaves, who runs it, and when it is given up.
//!
//! All of this runs under a group's lock. So it wakes nobody, starts no timer and drops nothing of
//! the user's: it lists [`Effect`]s, which the group carries out after unlocking.

mod demand;
mod queue;
mod schedule;
mod sealed_keys;
mod timing;
mod waiters;

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;
use tokio::time::Instant;

pub(super) use self::demand::Demand;
pub(super) use self::queue::{Arrival, Queue, Ticket};
pub(super) use self::schedule::{Schedule, Suspicion, Tally};
pub(super) use self::waiters::WaiterId;
use super::batch::Batch;
use super::gate::Permit;
use super::keys::Slot;

pub(super) type BatchId = usize;

/// What a caller that is being polled does next.
pub(super) enum Step {
    Wait,
    /// Let other ready callers join, then ask again.
    Yield,
    /// Take a slot under this `max_concurrent_batches`, then ask again.
    NeedSlot(usize),
    /// Call the batch function, with all keys or with only these.
    Start(Option<Box<[Slot]>>),
    /// Poll the batch future that this caller started.
    Resume,
    /// The batch has ended.
    Collect,
}

pub(super) enum Effect {
    Wake(Waker),
    Discard(Waker),
    Release(Permit),
    StartTimer(Arc<Batch>, Instant),
    /// Find out whether the runner is stalled or the runtime only busy.
    Probe(Arc<Batch>, Suspicion),
    /// Count the ended batch and wake its callers.
    Finish(Box<Schedule>, Instant),
    /// Take the group out of the map.
    Retire,
}

pub(super) type Effects = SmallVec<[Effect; 4]>;
