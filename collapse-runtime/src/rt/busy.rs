//! Telling a task that is working through thousands of futures from one that has left a call behind.
//!
//! To a call that has been woken and not polled, the two look the same. But a busy task keeps polling
//! other calls, and that is noted here. A note that is lost costs only some needless wakes.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::ptr;
use std::sync::LazyLock;
use std::task::Waker;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::scheduler::is_task_waker;
use super::{Mutex, Runtime, now};

/// One poll in this many is noted, so that most take no lock and read no clock.
const POLLS_PER_NOTE: u8 = 8;

/// How long a task counts as busy after a note.
const NOTE_LASTS: Duration = Duration::from_millis(2);

type Note = Mutex<Option<(TaskId, Instant)>>;

/// Until when each task is busy. Tasks that fall on one entry overwrite each other.
static NOTES: LazyLock<[Note; 32]> = LazyLock::new(Default::default);

thread_local! {
    static POLLS: Cell<u8> = const { Cell::new(0) };
}

/// A tokio task, or else a thread's `block_on`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TaskId(u64);

impl TaskId {
    pub(crate) fn current() -> Self {
        let hasher = FixedState::default();
        Self(match tokio::task::try_id() {
            Some(id) => hasher.hash_one(id),
            // With the runtime, since an earlier one on this thread may have had another clock.
            None => hasher.hash_one((
                POLLS.with(ptr::from_ref),
                Runtime::current().map(|it| it.id()),
            )),
        })
    }

    /// A call is being polled. With its task's own waker it is in no queue of futures.
    #[inline]
    pub(crate) fn note_poll(waker: &Waker) {
        if !is_task_waker(waker) && POLLS.replace(POLLS.get().wrapping_add(1)) % POLLS_PER_NOTE == 0
        {
            Self::current().note(NOTE_LASTS);
        }
    }

    /// The task is busy while it does `work`, such as decoding a batch's rows, for up to `longest`.
    pub(crate) fn during<R>(self, longest: Duration, work: impl FnOnce() -> R) -> R {
        self.note(longest);
        let result = work();
        self.note(NOTE_LASTS);
        result
    }

    pub(crate) fn is_busy(self) -> bool {
        let note = *self.entry().lock();
        note.is_some_and(|(task, until)| task == self && now() < until)
    }

    fn note(self, time: Duration) {
        *self.entry().lock() = Some((self, now() + time));
    }

    fn entry(self) -> &'static Note {
        &NOTES[self.0 as usize % NOTES.len()]
    }
}
