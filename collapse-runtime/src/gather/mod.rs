//! When a batch leaves, and how one is halved. Pure, and the same for reads and writes.

use std::time::Duration;

use crate::config::Limits;

/// How long a batch that is due may keep yielding while callers keep joining.
pub(crate) const MAX_YIELDING: Duration = Duration::from_millis(1);

/// A runtime with this many tasks in its global queue is milliseconds behind.
const MANY_TASKS: usize = 1024;

/// A low guess at what a queued task takes, so that waiting for the queue adds less than it has.
const TASK_TIME: Duration = Duration::from_micros(4);

/// Whether a batch of this many keys and this weight must leave now.
#[inline]
pub(crate) fn is_full(limits: &Limits, keys: usize, weight: usize) -> bool {
    keys >= limits.max_batch_size || weight >= limits.max_batch_weight
}

/// Whether a key that weighs `more` may join a batch that already has keys, of this `weight`.
#[inline]
pub(crate) fn has_room(limits: &Limits, weight: usize, more: usize) -> bool {
    weight.saturating_add(more) <= limits.max_batch_weight
}

/// Where to cut `len` keys or items in two.
pub(crate) fn midpoint(len: usize) -> usize {
    len / 2
}

/// How busy a scope's backend is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    /// `None` until a batch has been timed.
    times: Option<BatchTimes>,
    /// Callers queue to run the body, so each batch more takes a connection from them.
    pub(crate) is_crowded: bool,
    /// The tasks that wait in the runtime's global queue.
    pub(crate) queued_tasks: usize,
}

#[derive(Clone, Copy, Debug)]
struct BatchTimes {
    /// What the scope's recent batches took.
    usual: Duration,
    /// What they take when they need not queue in the backend. It falls at once, and rises slowly.
    unqueued: Duration,
}

impl Load {
    /// How long a batch stays open while others are `in_flight`. Zero means that it gathers only the
    /// callers that are ready.
    #[inline]
    pub(crate) fn period(&self, limits: &Limits, in_flight: usize) -> Duration {
        match (limits.window, in_flight) {
            (Some(window), _) => window,
            (None, 0) if self.queued_tasks < MANY_TASKS => Duration::ZERO,
            // A yield does not wait for those tasks, and some of them are about to call too.
            (None, 0) => {
                (TASK_TIME * self.queued_tasks as u32).min(self.longest_period(limits.max_wait))
            }
            _ if self.is_crowded => self.longest_period(limits.max_wait),
            // Doubling keeps the number in flight logarithmic in the backend's latency.
            (None, in_flight) => Duration::from_millis(1 << (in_flight - 1).min(40))
                .min(self.longest_period(limits.max_wait)),
        }
    }

    pub(crate) fn batch_time(&self) -> Option<Duration> {
        self.times.map(|times| times.usual)
    }

    pub(crate) fn note_batch_time(&mut self, took: Duration) {
        let (usual, unqueued) = self.times.map_or((took, took), |old| {
            (
                (old.usual * 3 + took) / 4,
                ((old.unqueued * 31 + took) / 32).min(took),
            )
        });
        self.times = Some(BatchTimes { usual, unqueued });
    }

    fn longest_period(&self, max_wait: Duration) -> Duration {
        let Some(BatchTimes { usual, unqueued }) = self.times else {
            return max_wait / 4;
        };
        if usual < max_wait * 15 / 16 {
            // Leaves the batch the time to be answered before its deadline. A queue in the backend
            // does not count, since a shorter period would mean more batches and a longer queue.
            ((max_wait - unqueued.min(usual)) * 3 / 4).min(max_wait / 4)
        } else {
            // No batch is in time anyway. About six in flight fit into a small pool.
            (usual / 6).clamp(max_wait / 4, max_wait * 3 / 4)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{LiveSettings, Settings};

    fn period_ms(in_flight: usize, batch_ms: Option<u64>) -> u128 {
        let mut load = Load::default();
        if let Some(took) = batch_ms {
            load.note_batch_time(Duration::from_millis(took));
        }
        let limits = LiveSettings::new(&Settings::new()).limits();
        load.period(&limits, in_flight).as_millis()
    }

    #[test]
    fn the_period_doubles_with_each_batch_in_flight() {
        assert_eq!(
            [0, 1, 2, 5, 20].map(|n| period_ms(n, None)),
            [0, 1, 2, 16, 125]
        );
    }

    #[test]
    fn the_longest_period_follows_the_time_that_batches_take() {
        let longest = [10, 420, 460, 600, 1200, 9000].map(|took| period_ms(20, Some(took)));
        assert_eq!(longest, [125, 60, 30, 125, 200, 375]);
    }

    #[test]
    fn a_runtime_that_is_far_behind_gathers_for_longer() {
        let limits = LiveSettings::new(&Settings::new()).limits();
        let periods = [1000, 2000, 1_000_000].map(|queued_tasks| {
            let load = Load {
                queued_tasks,
                ..Load::default()
            };
            load.period(&limits, 0).as_millis()
        });
        assert_eq!(periods, [0, 8, 125]);
    }

    #[test]
    fn a_queue_in_the_backend_does_not_shorten_the_period() {
        let mut load = Load::default();
        for took in [300, 460, 460, 460, 460] {
            load.note_batch_time(Duration::from_millis(took));
        }
        let limits = LiveSettings::new(&Settings::new()).limits();
        assert_eq!(load.period(&limits, 20), limits.max_wait / 4);
    }
}
