//! How long each wait lasts.

use std::time::Duration;

use crate::config::Limits;

/// How long a batch may keep yielding while callers keep joining.
pub(super) const MAX_GATHER: Duration = Duration::from_millis(1);

/// How long the caller chosen to start a batch has before all the others are asked.
pub(super) const NOMINEE_PATIENCE: Duration = Duration::from_millis(2);

/// The first run and two restarts.
pub(super) const MAX_ATTEMPTS: u8 = 3;

/// How often a running batch checks that its runner answers its wakes.
pub(super) fn watch_interval(limits: &Limits) -> Duration {
    (limits.max_wait / 8).clamp(Duration::from_millis(1), Duration::from_millis(15))
}

/// How long a batch stays open. Zero means that it gathers only the callers that are ready.
pub(super) fn period(limits: &Limits, in_flight: usize) -> Duration {
    match (limits.window, in_flight) {
        (Some(window), _) => window,
        (None, 0) => Duration::ZERO,
        // Doubling keeps the number in flight logarithmic in the backend's latency.
        (None, _) => Duration::from_millis(1 << (in_flight - 1).min(40)).min(limits.max_wait / 4),
    }
}
