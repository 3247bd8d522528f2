//! The names of the Flusher's series.

use std::sync::Arc;

use crate::observe;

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
    Splits,
}

#[derive(Clone, Copy)]
pub(super) enum Histogram {
    BatchSize,
    QueueWait,
    BatchDuration,
}

impl Counter {
    const ALL: [Self; 8] = [
        Self::Accepted,
        Self::Refused,
        Self::Handled,
        Self::Failed,
        Self::Abandoned,
        Self::Batches,
        Self::Retries,
        Self::Splits,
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
            Self::Splits => "collapse_flusher_splits_total",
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
pub(super) struct Meter(observe::Meter);

impl Meter {
    pub(super) fn new(name: Arc<str>) -> Self {
        let meter = Self(observe::Meter::new(name));
        for counter in Counter::ALL {
            meter.count(counter, 0);
        }
        meter.move_backlog(0.0);
        meter
    }

    pub(super) fn count(&self, counter: Counter, by: usize) {
        self.0.count(counter.series(), by as u64);
    }

    pub(super) fn record(&self, histogram: Histogram, value: f64) {
        self.0.record(histogram.series(), value);
    }

    /// Changes the number of items in full batches that have not started.
    pub(super) fn move_backlog(&self, by: f64) {
        self.0.move_gauge("collapse_flusher_queue_depth", by);
    }
}
