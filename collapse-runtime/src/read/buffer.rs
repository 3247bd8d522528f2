//! A way into a busy batch that does not take the partition's lock.
//!
//! Joining under that lock writes to a dozen cache lines, which then move from core to core with
//! each call. So a batch that looks like being large has a *buffer*, with a *tray* for each thread. A
//! call takes its id from a counter, and leaves its key and waker in its tray. The buffer is *merged*
//! into the batch before anything is decided about it, so the machine never knows of it: equal keys
//! still merge, and callers keep their order.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::keys::{BufferedCalls, Join, Newcomer};
use super::machine::CallerId;
use crate::rt::{AtomicU64, Mutex, unwind};

/// A batch of fewer calls than this would not repay the allocations of its buffer.
pub(super) const MANY_CALLS: usize = 32;

/// Further threads share trays, since a merge looks through all of them for each next call.
const TRAYS: usize = 8;

static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_TRAY: usize = THREADS.fetch_add(1, Relaxed) % TRAYS;
}

/// A tray has room for no more calls than this at first. One caller that leaves is enough to merge
/// the buffer, and the next caller opens it again, so that must be cheap.
const MAX_CAPACITY: usize = 256;

#[derive(Default)]
pub(super) struct Buffer {
    /// The ids that are left: the next in the low half, and their end in the high one. 0 if it is closed.
    ids: AtomicU64,
    trays: OnceLock<Box<[Tray; TRAYS]>>,
}

/// On a cache line of its own. No other lock is taken while this one is held.
#[derive(Default)]
#[repr(align(64))]
struct Tray(Mutex<Option<Calls>>);

impl Buffer {
    /// `ids` are those that the machine will give to the next calls, when it hears of them.
    pub(super) fn open(&self, ids: Range<CallerId>) {
        self.trays.get_or_init(Box::default);
        self.ids
            .store(u64::from(ids.end) << 32 | u64::from(ids.start), Relaxed);
    }

    /// `None` if the call must join under the partition's lock after all.
    #[inline]
    pub(super) fn add(&self, newcomer: &mut Newcomer<'_>) -> Option<CallerId> {
        let trays = self.trays.get().filter(|_| newcomer.weight == 0)?;
        let mut calls = trays[OWN_TRAY.with(|own| *own)].0.lock();
        let left = |ids: u64| (ids >> 32) as CallerId - ids as CallerId;
        let take_one = |ids| (left(ids) > 0).then_some(ids + 1);
        let ids = self.ids.fetch_update(Relaxed, Relaxed, take_one).ok()?;
        let capacity = MAX_CAPACITY.min(left(ids) as usize);
        let Calls(calls) = calls.get_or_insert_with(|| Calls(newcomer.key.new_buffer(capacity)));
        calls.push(ids as CallerId, newcomer);
        Some(ids as CallerId)
    }

    /// The id of the next call, if it is open.
    pub(super) fn next_id(&self) -> CallerId {
        self.ids.load(Relaxed) as CallerId
    }

    /// Closes it, and has `join` put each call into the batch, from the id `first` on.
    pub(super) fn merge(&self, first: CallerId, leftovers: &mut Leftovers, join: &mut Join<'_>) {
        // An id is taken only under a tray's lock, so each call before `end` is in its tray once we have that.
        let (mut next, end) = (first, self.ids.swap(0, Relaxed) as CallerId);
        let trays = self.trays.get().into_iter().flat_map(|trays| &**trays);
        leftovers.extend(trays.filter_map(|tray| tray.0.lock().take()));
        while next < end {
            for Calls(calls) in &mut *leftovers {
                next = calls.join_from(next, join);
            }
        }
    }
}

/// What the trays held. Once merged, that is the keys that equalled others, to drop after unlocking.
pub(super) type Leftovers = SmallVec<[Calls; 2]>;

pub(super) struct Calls(Box<dyn BufferedCalls>);

impl Drop for Calls {
    fn drop(&mut self) {
        // They are other callers' keys, so a panic in one's `Drop` must not unwind this task.
        while unwind::catch(|| self.0.drop_one_by_one()).is_err() {}
    }
}
