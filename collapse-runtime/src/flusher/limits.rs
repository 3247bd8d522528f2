//! A Flusher's numbers: those that its builder was given, and those in force.

use std::time::Duration;

use tokio::sync::Semaphore;

use crate::config::FlusherSettings;

/// Far beyond any use, and far from overflowing an `Instant`.
pub(super) const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) max_batch_size: usize,
    pub(super) max_batch_weight: usize,
    pub(super) queue_capacity: usize,
    pub(super) window: Duration,
    pub(super) retries: Retries,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Retries {
    /// `None` unless the builder asked for retries: settings must not repeat a handler that is not
    /// safe to repeat.
    pub(super) most: Option<u32>,
    pub(super) backoff: Duration,
    pub(super) max_backoff: Duration,
}

impl Limits {
    pub(super) const DEFAULT: Self = Self {
        max_batch_size: 500,
        max_batch_weight: usize::MAX,
        queue_capacity: 10_000,
        window: Duration::from_millis(50),
        retries: Retries {
            most: None,
            backoff: Duration::ZERO,
            max_backoff: Duration::from_secs(30),
        },
    };

    /// The length of a full batch. It is at most the capacity, so that a full lane holds one.
    pub(super) fn full_len(&self) -> usize {
        self.max_batch_size.min(self.queue_capacity)
    }

    /// These, overridden by `settings`. A number too large to count with is cut to one that is not.
    pub(super) fn with(&self, settings: &FlusherSettings, lanes: usize) -> Self {
        let delay = |ms: Option<u64>, written: Duration| {
            ms.map_or(written, Duration::from_millis).min(MAX_DELAY)
        };
        let capacity = settings.queue_capacity.unwrap_or(self.queue_capacity);
        Self {
            max_batch_size: settings.max_batch_size.unwrap_or(self.max_batch_size),
            max_batch_weight: settings.max_batch_weight.unwrap_or(self.max_batch_weight),
            queue_capacity: capacity.min(max_capacity(lanes)),
            window: delay(settings.window_ms, self.window),
            retries: Retries {
                most: self.retries.most.map(|it| settings.retries.unwrap_or(it)),
                backoff: delay(settings.backoff_ms, self.retries.backoff),
                max_backoff: delay(settings.max_backoff_ms, self.retries.max_backoff),
            },
        }
    }
}

/// The lanes may pool their room in one semaphore.
pub(super) fn max_capacity(lanes: usize) -> usize {
    Semaphore::MAX_PERMITS / lanes
}

impl Retries {
    /// The wait before the next retry of items that have had `retried`, unless that was their last.
    pub(super) fn backoff_after(&self, retried: u32) -> Option<Duration> {
        (retried < self.most?).then(|| {
            let doubled = self.backoff.saturating_mul(2_u32.saturating_pow(retried));
            doubled.min(self.max_backoff).max(self.backoff)
        })
    }
}
