//! What the machine says: to a caller that it is polling, and to the partition.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::callers::{CallerId, Callers, KeyIndex, Moves, Want};
use crate::control::Lesson;
use crate::observe::Cause;

/// Names a batch in its partition until it ends. Then the number is used again.
pub(crate) type BatchId = usize;
/// Counts a batch's attempts, so that one that was given up cannot speak for its successor.
pub(crate) type AttemptId = u32;

/// What a caller does right after joining.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arrival {
    Wait,
    /// Let the runtime run its ready tasks and poll for I/O, then ask for a [`Step`].
    Yield,
    /// The same, but wait only for the tasks that are ready now, which saves a system call.
    Requeue,
    /// Ask for a [`Step`] at once.
    Poll,
}

/// What a caller that is being polled does next.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Wait for a wake. Any batch future that the caller has is no longer wanted.
    Wait,
    /// Wait for a wake, and keep the batch future.
    WaitAsRunner,
    /// Let other ready callers go first, then ask again.
    Yield,
    /// Take a slot under `max_concurrent_batches`, and a turn if it `is_paced`. Then ask again.
    NeedSlot {
        limit: Option<usize>,
        is_paced: bool,
        /// The batch would miss its deadline, so any other goes first.
        gives_way: bool,
    },
    /// Call the batch function, with all keys or with only these.
    Start(AttemptId, Option<Box<[KeyIndex]>>),
    /// Poll the batch future that this caller started.
    Resume(AttemptId),
    /// Leave for the body if there is a slot. If there is none, say so.
    TryBody(Release),
    /// The batch is too small to send. Run the body, with no slot, and leave once it has returned.
    RunBody(Option<Want>),
    /// The batch has ended.
    Collect,
}

/// A caller's permission to run the body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Release {
    pub(crate) cause: Cause,
    /// It takes a slot only if this many are free. Above 1, it does not queue.
    pub(crate) room: usize,
    pub(crate) want: Option<Want>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    Wake(BatchId, CallerId),
    WakeAll(BatchId, WakeOrder),
    /// The open batch takes no more keys.
    Seal(BatchId),
    /// Callers may still merge with the keys of this sealed batch.
    List(BatchId),
    Unlist(BatchId),
    /// Give back the batch's slot under `max_concurrent_batches`, or its place in line for one.
    FreeSlot(BatchId),
    /// Cancel the batch's spawned attempt.
    Cancel(BatchId),
    /// Look at the batch again at this time, or sooner.
    SetAlarm(BatchId, Instant),
    /// Come back with this after the runtime's ready tasks have had a turn.
    CheckStall(BatchId, Suspicion),
    /// Count and log it.
    Report(BatchId, Trouble),
    /// The batch has ended, as [`Effects::ending`] says.
    End(BatchId),
}

/// What one event has led to.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) list: SmallVec<[Effect; 4]>,
    /// How the batch ended, and who was in it. An event ends at most one, and this is too large for the list.
    pub(crate) ending: Option<(Ending, Callers)>,
    /// What that batch adds to its function's stats.
    pub(crate) tally: Option<Tally>,
    /// For the controller, if the event ended an attempt.
    pub(crate) lesson: Option<Lesson>,
}

impl Effects {
    #[inline]
    pub(super) fn push(&mut self, effect: Effect) {
        self.list.push(effect);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WakeOrder {
    /// This caller, then the rest as they came.
    OldestAfter(Option<CallerId>),
    /// The first to be polled will run the batch, and the oldest is the next to give up.
    YoungestFirst,
}

/// A runner has left a wake from the backend unanswered since this time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Suspicion(pub(super) Instant);

/// The first thing to go wrong with a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    TimedOut {
        after: Duration,
        was_sent: bool,
    },
    Abandoned,
    /// The attempt that saw the error or the panic logs it.
    Failed,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Ending {
    /// The batch function's reply is for all callers.
    Replied,
    /// The service has asked for a pause, after this many tries. The callers may join again.
    Refused(u8),
    /// Every caller has left.
    Unwanted,
    /// The runtime has shut down, so nothing more can be waited for.
    Stranded,
    /// The callers go on in two new batches.
    Split([BatchId; 2], Moves),
}

/// What a batch adds to its function's stats when it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) calls: u64,
    pub(crate) merged: u64,
    pub(crate) restarts: u64,
    pub(crate) resent: u64,
    pub(crate) unbatched: u64,
    pub(crate) sent: Option<FirstSend>,
    /// It has been counted as a failed batch.
    pub(crate) is_reported: bool,
    /// How many more callers wait in the partition at its end than when the last batch ended.
    pub(crate) backlog_change: isize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FirstSend {
    pub(crate) keys: usize,
    pub(crate) opened: Instant,
    pub(crate) at: Instant,
    /// When it was answered, failed or was dropped, after any restarts.
    pub(crate) stopped: Option<Instant>,
}

impl Tally {
    pub(super) fn stop_clock(&mut self, now: Instant) {
        if let Some(sent) = &mut self.sent {
            sent.stopped.get_or_insert(now);
        }
    }
}
