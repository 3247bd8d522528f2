//! What a function's last batches suggest about its next. A wrong guess changes no answer.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// After this many lone calls in a row, the next is expected to be alone too.
const LONG_STREAK: usize = 32;

/// Yet one call in this many does a full yield. Calls whose backend never makes them
/// wait would otherwise not overlap, and so would never end the streak.
const CALLS_PER_LOOK: usize = 64;

#[derive(Default)]
pub(crate) struct Forecast {
    /// The last batch's size, so that the next one need not grow step by step.
    size_hint: AtomicUsize,
    /// How many calls in a row have had their partition to themselves. A race may lose a count.
    lone_calls: AtomicUsize,
}

impl Forecast {
    pub(crate) fn give_size_hint(&self, keys: usize) {
        self.size_hint.store(keys, Relaxed);
    }

    /// A hint serves one batch, or one large batch would inflate any number of small ones.
    pub(crate) fn take_size_hint(&self) -> usize {
        match self.size_hint.load(Relaxed) {
            // This inflates nothing, and a lone call is spared the write.
            small @ ..=1 => small,
            _ => self.size_hint.swap(0, Relaxed),
        }
    }

    pub(crate) fn note_ended_batch(&self, was_a_lone_call: bool) {
        let streak = self.lone_calls.load(Relaxed).wrapping_add(1);
        self.lone_calls
            .store(if was_a_lone_call { streak } else { 0 }, Relaxed);
    }

    pub(crate) fn comes_alone(&self) -> bool {
        let streak = self.lone_calls.load(Relaxed);
        streak > LONG_STREAK && streak % CALLS_PER_LOOK != 0
    }
}
