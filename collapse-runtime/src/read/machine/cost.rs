//! What a scope's batches cost for each key.
//!
//! Most backends answer many keys nearly as fast as one. Some, like a model on a CPU, take as long
//! for each key as the body would. There a large batch saves nothing, and makes its callers wait on
//! one connection while others are idle. Only the least times count, since a queue adds to any.

use std::time::Duration;

use crate::config::Limits;

/// A batch of this many keys shows whether batching saves time.
const MANY_KEYS: usize = 8;

#[derive(Default)]
pub(super) struct Cost {
    /// The least time that a batch took, and the least that one took for each of its keys.
    least: Option<(Duration, Duration)>,
    has_seen_many_keys: bool,
}

impl Cost {
    pub(super) fn note(&mut self, keys: usize, took: Duration) {
        let each = took / keys.max(1) as u32;
        let (quickest, per_key) = self.least.unwrap_or((took, each));
        self.least = Some((quickest.min(took), per_key.min(each)));
        self.has_seen_many_keys |= keys >= MANY_KEYS;
    }

    /// A batch takes at least this long for each of its keys.
    pub(super) fn time_per_key(&self) -> Duration {
        self.least.unwrap_or_default().1
    }

    /// Fewer than `max_batch_size` only where batching saves less than half of the time. A written
    /// `window_ms` is left to gather what it will.
    pub(super) fn most_keys(&self, limits: &Limits) -> usize {
        let (quickest, per_key) = self.least.unwrap_or_default();
        if !self.has_seen_many_keys || per_key <= quickest / 2 || limits.window.is_some() {
            return limits.max_batch_size;
        }
        let in_time = (limits.max_wait / 4).div_duration_f64(per_key) as usize;
        in_time.max(MANY_KEYS).min(limits.max_batch_size)
    }
}
