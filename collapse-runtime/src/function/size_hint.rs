//! The size of a function's last batch, so that its next need not grow step by step.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct SizeHint(AtomicUsize);

impl SizeHint {
    pub(crate) fn give(&self, keys: usize) {
        self.0.store(keys, Relaxed);
    }

    /// A hint serves one batch, or one large batch would inflate any number of small ones.
    pub(crate) fn take(&self) -> usize {
        match self.0.load(Relaxed) {
            // This inflates nothing, and a lone call is spared the write.
            small @ ..=1 => small,
            _ => self.0.swap(0, Relaxed),
        }
    }
}
