//! What a scope's batches cost for each key.
//!
//! Most backends answer many keys nearly as fast as one. Some, like a model on a CPU, take about as
//! long for each key as the body would. There a large batch saves little, and makes its callers wait
//! on one connection while others are idle. Only the least times count, since a queue adds to any.

use std::time::Duration;

use crate::config::Limits;

/// A batch of this many keys shows whether batching saves time.
const MANY_KEYS: usize = 8;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// The least time that a batch took.
    quickest: Duration,
    /// The least time that a batch took for each of its keys.
    pub(super) per_key: Duration,
    /// The size of the largest batch, or 0 before the first.
    most_keys: usize,
}

impl Cost {
    pub(super) fn note(&mut self, keys: usize, took: Duration) {
        let per_key = took / keys.max(1) as u32;
        if self.most_keys == 0 {
            (self.quickest, self.per_key) = (took, per_key);
        }
        self.quickest = self.quickest.min(took);
        self.per_key = self.per_key.min(per_key);
        self.most_keys = self.most_keys.max(keys);
    }

    /// Lower than `max_batch_size` only where a larger batch would be slow and save under a quarter
    /// of the work. A written `window_ms` is left to gather what it will.
    pub(super) fn batch_size(&self, limits: &Limits) -> usize {
        if !self.grows_with_keys() || limits.window.is_some() {
            return limits.max_batch_size;
        }
        let longest = (limits.max_wait / 4).max(4 * self.quickest);
        let keys = longest.div_duration_f64(self.per_key) as usize;
        keys.max(MANY_KEYS).min(limits.max_batch_size)
    }

    /// Finding a bad key by halves sends each key about twice more. Bodies may be less work.
    pub(super) fn halving_pays(&self) -> bool {
        !self.grows_with_keys() || 4 * self.per_key < self.quickest
    }

    fn grows_with_keys(&self) -> bool {
        self.most_keys >= MANY_KEYS && self.per_key * self.most_keys as u32 > 3 * self.quickest
    }
}
