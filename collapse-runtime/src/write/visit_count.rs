//! How many calls are in a partition. They come and go without its lock.

use std::sync::atomic::Ordering::Relaxed;

use crate::rt::AtomicUsize;

/// Any count from here up means that the partition has retired.
const RETIRED: usize = 1 << (usize::BITS - 1);

/// The partition's lock orders all else: whoever ends the last visit takes it, and tries to retire.
#[derive(Default)]
pub(super) struct VisitCount(AtomicUsize);

impl VisitCount {
    /// `false` if the partition has retired.
    pub(super) fn begin(&self) -> bool {
        self.0.fetch_add(1, Relaxed) < RETIRED
    }

    /// Whether it was the last.
    pub(super) fn end(&self) -> bool {
        self.0.fetch_sub(1, Relaxed) == 1
    }

    /// Refuses all further visits, if there is none now. True only once.
    pub(super) fn retire(&self) -> bool {
        let swapped = self.0.compare_exchange(0, RETIRED, Relaxed, Relaxed);
        swapped.is_ok()
    }

    pub(super) fn count(&self) -> usize {
        match self.0.load(Relaxed) {
            RETIRED.. => 0,
            visits => visits,
        }
    }
}
