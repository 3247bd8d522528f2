//! A function's counters, metrics, spans and logs. Nothing here is given a key or a value.
//!
//! A series is looked up at each use, because a recorder may be installed after the first call.

#![cfg_attr(not(feature = "metrics"), allow(dead_code, unused_variables))]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;
use tracing::{Level, Span};

use super::batch::{Batch, Ending};
use super::state::Tally;
use super::{Cause, Outcome};
use crate::stats::FunctionStats;
use crate::sync::Mutex;

const TARGET: &str = "collapse_runtime::collapser";

#[derive(Clone, Copy)]
enum Counter {
    Calls,
    MergedCalls,
    Batches,
    Keys,
    FailedBatches,
    Restarts,
    CacheHits,
}

/// Indexed by [`Counter`].
const SERIES: [&str; 7] = [
    "collapse_calls_total",
    "collapse_merged_calls_total",
    "collapse_batches_total",
    "collapse_keys_total",
    "collapse_failed_batches_total",
    "collapse_restarts_total",
    "collapse_cache_hits_total",
];

/// Indexed by [`Cause`].
const CAUSES: [&str; 6] = [
    "timeout",
    "error",
    "panic",
    "abandoned",
    "missing",
    "duplicate",
];

/// On cache lines of its own: every call reads the fields around it.
#[derive(Default)]
#[repr(align(128))]
struct Totals {
    counters: [AtomicU64; SERIES.len()],
    fallbacks: [AtomicU64; CAUSES.len()],
}

pub(crate) struct Telemetry {
    pub(super) name: &'static str,
    totals: Totals,
}

impl Telemetry {
    pub(super) fn new(name: &'static str) -> Self {
        let totals = Totals::default();
        let telemetry = Self { name, totals };
        // A counter that first appears at 1 shows no increase, so a first failure would alert no one.
        for series in SERIES {
            telemetry.increment(series, 0);
        }
        for cause in CAUSES {
            telemetry.increment_fallbacks(cause, 0);
        }
        telemetry.move_queue_depth(0);
        telemetry
    }

    pub(super) fn batch_ended(&self, batch: &Batch, tally: &Tally, now: Instant) {
        self.count(Counter::Calls, tally.calls);
        self.count(Counter::MergedCalls, tally.merged);
        if let Some((started, keys)) = tally.started {
            self.count(Counter::Batches, 1);
            self.count(Counter::Keys, keys as u64);
            self.count(Counter::Restarts, u64::from(tally.attempts - 1));
            let (wait, duration) = (started - tally.opened, now - started);
            self.record("collapse_batch_size", keys as f64);
            self.record("collapse_queue_wait_seconds", wait.as_secs_f64());
            self.record("collapse_batch_duration_seconds", duration.as_secs_f64());
        }
        if tally.backlog_change != 0 {
            self.move_queue_depth(tally.backlog_change);
        }

        let span = batch.span.close();
        span.record("calls", tally.calls);
        span.record("keys", tally.started.map(|(_, keys)| keys));
        let Ending { outcome, demand } = batch.ending.get().expect("the batch has ended");
        if let Outcome::Failed(_) | Outcome::Rejected(_) = outcome {
            self.count(Counter::FailedBatches, 1);
        }
        let Outcome::Failed(cause) = *outcome else {
            return;
        };
        self.fell_back(cause, demand.all_callers());
        let max_wait = batch.limits.max_wait;
        let problem = match (cause, tally.started) {
            (Cause::Timeout, Some(_)) => format!("timed out after {max_wait:?}"),
            (Cause::Timeout, None) => format!("timed out after {max_wait:?} before it could start"),
            (Cause::Abandoned, _) => "each caller that ran it was dropped or stalled".to_owned(),
            // The runner logs the failures that it witnesses, with their message.
            _ => return,
        };
        self.log_problem(&span, &problem);
    }

    pub(super) fn log_problem(&self, span: &Span, cause: &str) {
        tracing::warn!(target: TARGET, parent: span, name = self.name, cause, "batch failed");
    }

    pub(super) fn fell_back(&self, cause: Cause, calls: u64) {
        self.totals.fallbacks[cause as usize].fetch_add(calls, Relaxed);
        self.increment_fallbacks(CAUSES[cause as usize], calls);
    }

    pub(crate) fn cache_hits(&self, hits: u64) {
        self.count(Counter::Calls, hits);
        self.count(Counter::CacheHits, hits);
    }

    pub(super) fn add_to(&self, stats: &mut FunctionStats) {
        let total = |counter: Counter| self.totals.counters[counter as usize].load(Relaxed);
        stats.calls += total(Counter::Calls);
        stats.merged_calls += total(Counter::MergedCalls);
        stats.batches += total(Counter::Batches);
        stats.keys += total(Counter::Keys);
        stats.failed_batches += total(Counter::FailedBatches);
        stats.restarts += total(Counter::Restarts);
        stats.cache_hits += total(Counter::CacheHits);
        let fallbacks = |cause: Cause| self.totals.fallbacks[cause as usize].load(Relaxed);
        stats.fallbacks.timeout += fallbacks(Cause::Timeout);
        stats.fallbacks.error += fallbacks(Cause::Error);
        stats.fallbacks.panic += fallbacks(Cause::Panic);
        stats.fallbacks.abandoned += fallbacks(Cause::Abandoned);
        stats.fallbacks.missing += fallbacks(Cause::Missing);
        stats.fallbacks.duplicate += fallbacks(Cause::Duplicate);
    }

    fn count(&self, counter: Counter, by: u64) {
        if by > 0 {
            self.totals.counters[counter as usize].fetch_add(by, Relaxed);
            self.increment(SERIES[counter as usize], by);
        }
    }

    fn increment(&self, series: &'static str, by: u64) {
        #[cfg(feature = "metrics")]
        metrics::counter!(series, "name" => self.name).increment(by);
    }

    fn increment_fallbacks(&self, cause: &'static str, by: u64) {
        #[cfg(feature = "metrics")]
        metrics::counter!("collapse_fallbacks_total", "name" => self.name, "cause" => cause)
            .increment(by);
    }

    fn move_queue_depth(&self, by: isize) {
        #[cfg(feature = "metrics")]
        metrics::gauge!("collapse_queue_depth", "name" => self.name).increment(by as f64);
    }

    fn record(&self, series: &'static str, value: f64) {
        #[cfg(feature = "metrics")]
        metrics::histogram!(series, "name" => self.name).record(value);
    }
}

/// A batch's span: opened by the first caller that needs it, closed when the batch ends.
#[derive(Default)]
pub(super) struct BatchSpan(Mutex<Option<Span>>);

impl BatchSpan {
    pub(super) fn link_caller(&self, function: &'static str) {
        if is_traced() {
            self.get(function).follows_from(Span::current());
        }
    }

    pub(super) fn get(&self, function: &'static str) -> Span {
        if !is_traced() {
            return Span::none();
        }
        // A root span, because the batch belongs to no one caller. Its field is not `name`, because
        // JSON logs give that key to the span's own name.
        let open = || {
            use tracing::field::Empty;
            tracing::info_span!(target: TARGET, parent: None, "batch", function, calls = Empty, keys = Empty)
        };
        self.0.lock().get_or_insert_with(open).clone()
    }

    fn close(&self) -> Span {
        self.0
            .lock()
            .replace(Span::none())
            .unwrap_or_else(Span::none)
    }
}

fn is_traced() -> bool {
    tracing::span_enabled!(target: TARGET, Level::INFO)
}
