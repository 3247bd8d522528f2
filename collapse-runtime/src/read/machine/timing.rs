//! How long each wait lasts.

use std::time::Duration;

use crate::config::Limits;

/// How long a woken caller is given to be polled. After that, others are asked to do its job.
pub(super) const TIME_TO_COME: Duration = Duration::from_millis(2);

/// The least patience for a spawned attempt that holds a slot. Its work may go on after it is
/// cancelled, so taking it for hung by mistake would break `max_concurrent_batches`.
pub(super) const PATIENCE_WITH_A_TASK: Duration = Duration::from_secs(5);

/// A batch of this many keys is abandoned when it has lost this many runners. A restart costs one
/// query, and giving up costs one for each key, so a large batch is worth more tries.
pub(super) fn most_lost_runners(keys: usize) -> u8 {
    keys.clamp(8, 64).ilog2() as u8
}

/// How often a running batch checks that its runner answers the backend's wakes.
pub(super) fn watch_interval(limits: &Limits) -> Duration {
    (limits.max_wait / 8).clamp(Duration::from_millis(1), Duration::from_millis(15))
}
