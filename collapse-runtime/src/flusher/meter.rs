//! The Flusher's series for the `metrics` crate. Without that feature, all of this does nothing.
//!
//! A series is looked up at each use, which is per batch or per refusal, so that a recorder installed
//! after the Flusher was built still hears of it.

#![cfg_attr(not(feature = "metrics"), allow(dead_code, unused_variables))]

use std::sync::Arc;

#[derive(Clone, Copy)]
pub(super) enum Counter {
    /// Counted when a batch's length is final: as it fills, or else as it leaves.
    Accepted,
    Refused,
    Handled,
    Failed,
    Abandoned,
    Batches,
    Retries,
}

#[derive(Clone, Copy)]
pub(super) enum Histogram {
    BatchSize,
    QueueWait,
    BatchDuration,
}

impl Counter {
    const ALL: [Self; 7] = [
        Self::Accepted,
        Self::Refused,
        Self::Handled,
        Self::Failed,
        Self::Abandoned,
        Self::Batches,
        Self::Retries,
    ];

    fn series(self) -> &'static str {
        match self {
            Self::Accepted => "collapse_flusher_accepted_total",
            Self::Refused => "collapse_flusher_refused_total",
            Self::Handled => "collapse_flusher_handled_total",
            Self::Failed => "collapse_flusher_failed_total",
            Self::Abandoned => "collapse_flusher_abandoned_total",
            Self::Batches => "collapse_flusher_batches_total",
            Self::Retries => "collapse_flusher_retries_total",
        }
    }
}

impl Histogram {
    fn series(self) -> &'static str {
        match self {
            Self::BatchSize => "collapse_flusher_batch_size",
            Self::QueueWait => "collapse_flusher_queue_wait_seconds",
            Self::BatchDuration => "collapse_flusher_batch_duration_seconds",
        }
    }
}

#[derive(Clone)]
pub(super) struct Meter {
    name: Arc<str>,
}

impl Meter {
    pub(super) fn new(name: Arc<str>) -> Self {
        let meter = Self { name };
        // A counter that first appears at 1 shows no increase, and the first failure would alert no one.
        for counter in Counter::ALL {
            meter.count(counter, 0);
        }
        meter.move_backlog(0.0);
        meter
    }

    pub(super) fn count(&self, counter: Counter, by: usize) {
        #[cfg(feature = "metrics")]
        metrics::counter!(counter.series(), "name" => self.name.clone()).increment(by as u64);
    }

    pub(super) fn record(&self, histogram: Histogram, value: f64) {
        #[cfg(feature = "metrics")]
        metrics::histogram!(histogram.series(), "name" => self.name.clone()).record(value);
    }

    /// Changes the number of items in full batches that have not started.
    pub(super) fn move_backlog(&self, by: f64) {
        #[cfg(feature = "metrics")]
        metrics::gauge!("collapse_flusher_queue_depth", "name" => self.name.clone()).increment(by);
    }
}
