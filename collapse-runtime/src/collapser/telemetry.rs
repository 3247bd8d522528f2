//! A function's counters, metrics, spans and logs. Nothing here is given a key or a value.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;
use tracing::{Level, Span};

use super::batch::Batch;
use super::state::Tally;
use super::{Cause, Outcome};
use crate::stats::FunctionStats;
use crate::sync::Mutex;

const TARGET: &str = "collapse_runtime::collapser";

/// On cache lines of its own: every call reads the fields around it.
#[derive(Default)]
#[repr(align(128))]
struct Counters {
    calls: AtomicU64,
    merged: AtomicU64,
    batches: AtomicU64,
    keys: AtomicU64,
    failed_batches: AtomicU64,
    restarts: AtomicU64,
    cache_hits: AtomicU64,
    /// Indexed by [`Cause`].
    fallbacks: [AtomicU64; 6],
}

pub(crate) struct Telemetry {
    pub(super) name: &'static str,
    counters: Counters,
}

impl Telemetry {
    pub(super) fn new(name: &'static str) -> Self {
        let counters = Counters::default();
        Self { name, counters }
    }

    pub(super) fn batch_ended(&self, batch: &Batch, tally: &Tally, now: Instant) {
        let counters = &self.counters;
        self.count(&counters.calls, "collapse_calls_total", tally.calls);
        self.count(
            &counters.merged,
            "collapse_merged_calls_total",
            tally.merged,
        );
        if let Some((started, keys)) = tally.started {
            let restarts = u64::from(tally.attempts - 1);
            self.count(&counters.batches, "collapse_batches_total", 1);
            self.count(&counters.keys, "collapse_keys_total", keys as u64);
            self.count(&counters.restarts, "collapse_restarts_total", restarts);
            self.observe("collapse_batch_size", keys as f64);
            self.observe(
                "collapse_queue_wait_seconds",
                (started - tally.opened).as_secs_f64(),
            );
            self.observe(
                "collapse_batch_duration_seconds",
                (now - started).as_secs_f64(),
            );
        }

        let span = batch.span.close();
        span.record("calls", tally.calls);
        span.record("keys", tally.started.map(|(_, keys)| keys));
        let outcome = batch.ending.get().map(|ending| &ending.outcome);
        if let Some(Outcome::Failed(_) | Outcome::Rejected(_)) = outcome {
            self.count(&counters.failed_batches, "collapse_failed_batches_total", 1);
        }
        // The runner logs the failures that it witnesses, with their message.
        match outcome {
            Some(Outcome::Failed(Cause::Timeout)) => {
                let stage = if tally.started.is_some() {
                    ""
                } else {
                    " before it could start"
                };
                let max_wait = batch.limits.max_wait;
                self.log_problem(&span, &format!("timed out after {max_wait:?}{stage}"));
            }
            Some(Outcome::Failed(Cause::Abandoned)) => {
                self.log_problem(&span, "each caller that ran it was dropped or stalled");
            }
            _ => {}
        }
    }

    pub(super) fn log_problem(&self, span: &Span, cause: &str) {
        tracing::warn!(target: TARGET, parent: span, name = self.name, cause, "batch failed");
    }

    pub(super) fn fell_back(&self, cause: Cause) {
        self.counters.fallbacks[cause as usize].fetch_add(1, Relaxed);
        #[cfg(feature = "metrics")]
        {
            let cause = match cause {
                Cause::Timeout => "timeout",
                Cause::Error => "error",
                Cause::Panic => "panic",
                Cause::Abandoned => "abandoned",
                Cause::Missing => "missing",
                Cause::Duplicate => "duplicate",
            };
            metrics::counter!("collapse_fallbacks_total", "name" => self.name, "cause" => cause)
                .increment(1);
        }
    }

    pub(crate) fn cache_hits(&self, hits: u64) {
        self.count(&self.counters.calls, "collapse_calls_total", hits);
        self.count(&self.counters.cache_hits, "collapse_cache_hits_total", hits);
    }

    pub(super) fn add_to(&self, stats: &mut FunctionStats) {
        let counters = &self.counters;
        stats.calls += counters.calls.load(Relaxed);
        stats.merged_calls += counters.merged.load(Relaxed);
        stats.batches += counters.batches.load(Relaxed);
        stats.keys += counters.keys.load(Relaxed);
        stats.failed_batches += counters.failed_batches.load(Relaxed);
        stats.restarts += counters.restarts.load(Relaxed);
        stats.cache_hits += counters.cache_hits.load(Relaxed);
        let fallbacks = |cause: Cause| counters.fallbacks[cause as usize].load(Relaxed);
        stats.fallbacks.timeout += fallbacks(Cause::Timeout);
        stats.fallbacks.error += fallbacks(Cause::Error);
        stats.fallbacks.panic += fallbacks(Cause::Panic);
        stats.fallbacks.abandoned += fallbacks(Cause::Abandoned);
        stats.fallbacks.missing += fallbacks(Cause::Missing);
        stats.fallbacks.duplicate += fallbacks(Cause::Duplicate);
    }

    // Handles are not kept, because a recorder may be installed after the first call.
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    fn count(&self, counter: &AtomicU64, metric: &'static str, amount: u64) {
        if amount > 0 {
            counter.fetch_add(amount, Relaxed);
            #[cfg(feature = "metrics")]
            metrics::counter!(metric, "name" => self.name).increment(amount);
        }
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    fn observe(&self, metric: &'static str, value: f64) {
        #[cfg(feature = "metrics")]
        metrics::histogram!(metric, "name" => self.name).record(value);
    }
}

/// A batch's span: opened by the first caller that needs it, closed when the batch ends.
#[derive(Default)]
pub(super) struct BatchSpan(Mutex<Option<Span>>);

impl BatchSpan {
    pub(super) fn link_caller(&self, name: &'static str) {
        if is_traced() {
            self.get(name).follows_from(Span::current());
        }
    }

    pub(super) fn get(&self, name: &'static str) -> Span {
        if !is_traced() {
            return Span::none();
        }
        // A root span, because the batch belongs to no one caller.
        let open = || {
            use tracing::field::Empty;
            tracing::info_span!(target: TARGET, parent: None, "batch", name, calls = Empty, keys = Empty)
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
