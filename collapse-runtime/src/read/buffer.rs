//! A way into a busy batch that does not take the partition's lock.
//!
//! Joining under the lock writes to a dozen cache lines, which then move from core to core with
//! each call. So if a batch looks like being large, each thread puts its calls into a *buffer* of its
//! own, and they share only a counter. The buffers are *merged* into the batch before anything is decided about
//! it, so the machine never knows of them: equal keys still merge, and keys keep their order.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use smallvec::SmallVec;

use super::batch::Batch;
use super::keys::{BufferedKeys, KeyHash, NewKey, Newcomer};
use super::machine::{CallerId, KeyIndex};
use crate::rt::{AtomicUsize, Mutex, unwind};

/// A batch of fewer calls than this would not repay the allocations of its buffers.
pub(super) const MANY_CALLS: usize = 32;

/// No buffer is allocated for more calls than this at first. One caller that leaves is enough to merge
/// the buffers, and the next caller allocates new ones, so that must be cheap.
const MAX_CAPACITY: usize = 1024;

/// Counts the calls that enter a batch's buffers, from 0, in order of arrival.
pub(super) type CallNumber = u32;

/// Where a buffered call stands in its batch. `None` if it was left out, because its key's `Eq` panicked.
pub(super) type Position = Option<(CallerId, KeyIndex)>;

/// The buffers of an open batch, from when it begins to use them until they are merged.
pub(super) struct Buffers<P> {
    all: SmallVec<[Arc<Buffer<P>>; 2]>,
    arrivals: Arc<Arrivals>,
    /// How many threads are expected to call.
    threads: usize,
    /// How many calls a buffer has room for before it must grow.
    capacity: usize,
}

/// What the buffers of one batch share.
struct Arrivals {
    next: AtomicUsize,
    /// How many calls the buffers may take. They cannot fill the batch, even if all keys differ, so
    /// the call that does fill it takes the lock, and sends it at once.
    room: usize,
    /// By number. Set by the merge, under the partition's lock.
    positions: OnceLock<Box<[Position]>>,
}

pub(super) struct Buffer<P> {
    pub(super) batch: Arc<Batch<P>>,
    arrivals: Arc<Arrivals>,
    /// `None` once it is merged. No other lock is taken while this one is held.
    calls: Mutex<Option<Calls>>,
}

/// Once merged, it holds only what the batch has not taken, and dropping that may run the user's code.
pub(super) struct Calls {
    keys: Box<dyn BufferedKeys>,
    /// The rest of each call, in the same order.
    callers: Vec<(CallNumber, KeyHash, Option<Waker>)>,
}

impl Calls {
    /// Empties it for another buffer, unless it holds something that must be dropped after unlocking.
    fn try_clear(&mut self) -> bool {
        let holds_waker = self.callers.iter().any(|(.., waker)| waker.is_some());
        let is_cleared = !holds_waker && self.keys.try_clear();
        if is_cleared {
            self.callers.clear();
        }
        is_cleared
    }
}

/// This is a `Drop`, so that it happens even if the task that merged them goes on to panic.
impl Drop for Calls {
    fn drop(&mut self) {
        let left_out = self
            .callers
            .iter_mut()
            .filter_map(|(.., waker)| waker.take());
        left_out.for_each(Waker::wake);
        // They are other callers' keys, so a panic in one's `Drop` must not unwind this task.
        while unwind::catch(|| self.keys.drop_one_by_one()).is_err() {}
    }
}

impl<P> Buffers<P> {
    pub(super) fn new(room: usize, expected: usize, workers: usize) -> Self {
        let threads = workers.max(2);
        let arrivals = Arrivals {
            next: AtomicUsize::new(0),
            room: room.min(CallNumber::MAX as usize),
            positions: OnceLock::new(),
        };
        Self {
            all: SmallVec::new(),
            arrivals: Arc::new(arrivals),
            threads,
            capacity: expected.min(room).min(MAX_CAPACITY) * 2 / threads,
        }
    }

    /// A new buffer for a thread that `is_regular` here, and so will fill it, and otherwise the newest.
    /// Any thread may use any.
    pub(super) fn choose(
        &mut self,
        batch: &Arc<Batch<P>>,
        key: &dyn NewKey,
        is_regular: bool,
        spares: &mut Vec<Calls>,
    ) -> &Arc<Buffer<P>> {
        if self.all.is_empty() || (is_regular && self.all.len() < 2 * self.threads) {
            let calls = spares.pop().unwrap_or_else(|| Calls {
                keys: key.new_buffer(self.capacity),
                callers: Vec::with_capacity(self.capacity),
            });
            self.all.push(Arc::new(Buffer {
                batch: Arc::clone(batch),
                arrivals: Arc::clone(&self.arrivals),
                calls: Mutex::new(Some(calls)),
            }));
        }
        &self.all[self.all.len() - 1]
    }

    /// How many calls they hold.
    pub(super) fn len(&self) -> usize {
        self.arrivals.next.load(Relaxed).min(self.arrivals.room)
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() == self.arrivals.room
    }

    /// Closes the buffers, and has `join` put each call into the batch, in order of arrival. What
    /// held the calls goes to `spares` if it can be cleared, and otherwise to `leftovers`.
    pub(super) fn merge(
        self,
        spares: &mut Vec<Calls>,
        leftovers: &mut Vec<Calls>,
        mut join: impl FnMut(KeyHash, &mut dyn NewKey, &mut Option<Waker>) -> Position,
    ) {
        let close = |buffer: &Arc<Buffer<P>>| buffer.calls.lock().take();
        let mut closed: SmallVec<[Calls; 4]> = self.all.iter().filter_map(close).collect();
        // A number is taken only under the lock of an open buffer, so each now belongs to a call here.
        let mut sources = vec![None; self.len()];
        for (buffer, calls) in (0..).zip(&closed) {
            for (index, (number, ..)) in (0..).zip(&calls.callers) {
                sources[*number as usize] = Some((buffer, index));
            }
        }
        let positions = sources.into_iter().map(|source: Option<(u32, u32)>| {
            let (buffer, index) = source?;
            let Calls { keys, callers } = &mut closed[buffer as usize];
            let (_, hash, waker) = &mut callers[index as usize];
            join(*hash, keys.get(index as usize), waker)
        });
        let positions = positions.collect();
        self.arrivals.positions.get_or_init(|| positions);
        for mut calls in closed {
            match calls.try_clear() {
                true => spares.push(calls),
                false => leftovers.push(calls),
            }
        }
    }
}

impl<P> Buffer<P> {
    /// `None` if the call must take the partition's lock after all.
    #[inline]
    pub(super) fn add(&self, newcomer: &mut Newcomer<'_>) -> Option<CallNumber> {
        let mut calls = self.calls.lock();
        let calls = calls.as_mut().filter(|_| newcomer.weight == 0)?;
        let number = self.arrivals.next.fetch_add(1, Relaxed);
        if number >= self.arrivals.room {
            return None;
        }
        calls.keys.push(newcomer.key);
        calls
            .callers
            .push((number as CallNumber, newcomer.hash, newcomer.waker.take()));
        Some(number as CallNumber)
    }

    /// `false` if the buffer has been merged, so that the batch has the call's waker.
    pub(super) fn replace_waker(&self, number: CallNumber, waker: &Waker) -> bool {
        let mut waker = Some(waker.clone());
        let mut calls = self.calls.lock();
        if let Some(Calls { callers, .. }) = &mut *calls {
            let index = callers.partition_point(|(earlier, ..)| *earlier < number);
            mem::swap(&mut callers[index].2, &mut waker);
        }
        calls.is_some()
    }

    /// `None` until it is merged.
    #[inline]
    pub(super) fn position(&self, number: CallNumber) -> Option<Position> {
        Some(self.arrivals.positions.get()?[number as usize])
    }
}
