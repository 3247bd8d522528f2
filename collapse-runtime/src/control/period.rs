//! How long a batch stays open.

use std::time::Duration;

use super::level::Conditions;
use super::tuning::{CONGESTED_PERIOD, LONGEST_PERIOD, MANY_TASKS, TASK_TIME};
use crate::config::Limits;

/// The period while other batches are `in_flight` and `queued_tasks` wait in the runtime's global
/// queue. Zero means that the batch gathers only the callers that are ready.
#[inline]
pub(crate) fn period(
    limits: &Limits,
    conditions: &Conditions,
    in_flight: usize,
    queued_tasks: usize,
) -> Duration {
    let period = match (limits.window, in_flight) {
        (Some(window), _) => return window,
        (None, 0) if queued_tasks < MANY_TASKS => return Duration::ZERO,
        // A yield does not wait for those tasks, and some of them are about to call too.
        (None, 0) => TASK_TIME * queued_tasks as u32,
        // Doubling keeps the number in flight logarithmic in the backend's latency.
        (None, in_flight) => {
            Duration::from_millis(1 << (in_flight - 1).min(40)).max(limits.least_period)
        }
    };
    let period = period.min(limits.max_wait.mul_f64(LONGEST_PERIOD));
    if !conditions.is_congested {
        return period;
    }
    // The queue may be of many scopes' batches, which no scope's own count shows.
    let for_the_queue = conditions.batch_time.mul_f64(LONGEST_PERIOD);
    period.max(for_the_queue.min(limits.max_wait.mul_f64(CONGESTED_PERIOD)))
}
