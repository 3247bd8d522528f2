//! One annotated function's counters, series and logs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use super::advice::Adviser;
use super::contained::contained;
use super::meter::Meter;
use super::span::{ContainedSpan, TARGET};
use super::stats::FunctionStats;
use super::throttle::Throttle;

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Calls,
    MergedCalls,
    Batches,
    Keys,
    FailedBatches,
    Restarts,
    CacheHits,
    ResentBatches,
    SplitBatches,
    Verified,
    Mismatches,
    UnbatchedCalls,
}

/// Indexed by [`Counter`].
const SERIES: [&str; 12] = [
    "collapse_calls_total",
    "collapse_merged_calls_total",
    "collapse_batches_total",
    "collapse_keys_total",
    "collapse_failed_batches_total",
    "collapse_restarts_total",
    "collapse_cache_hits_total",
    "collapse_resent_batches_total",
    "collapse_split_batches_total",
    "collapse_verified_total",
    "collapse_mismatches_total",
    "collapse_unbatched_calls_total",
];

/// The series from here on, and the last cause, appear when they first move.
const FIRST_UNANNOUNCED: usize = Counter::ResentBatches as usize;

/// Why a caller falls back to the body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Timeout,
    Error,
    Panic,
    /// The batch lost its runner too often.
    Abandoned,
    Missing,
    /// The batch gave two rows for the key.
    Duplicate,
    /// Batching was suspended, so the call was in no batch that was sent.
    Suspended,
}

/// Indexed by [`Cause`].
const CAUSES: [&str; 7] = [
    "timeout",
    "error",
    "panic",
    "abandoned",
    "missing",
    "duplicate",
    "suspended",
];

const FALLBACKS: &str = "collapse_fallbacks_total";

/// On cache lines of its own: every call reads the fields around it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Totals {
    counters: [AtomicU64; SERIES.len()],
    fallbacks: [AtomicU64; CAUSES.len()],
    suspended_scopes: AtomicI64,
}

pub(crate) struct Telemetry {
    meter: Meter,
    totals: Totals,
    pub(super) adviser: Adviser,
    failure_lines: Throttle,
    suspension_lines: Throttle,
    mismatch_lines: Throttle,
}

impl Telemetry {
    pub(crate) fn new(name: &str, is_for_writes: bool) -> Self {
        let (meter, totals) = (Meter::new(name.into()), Totals::default());
        for series in &SERIES[..FIRST_UNANNOUNCED] {
            meter.count(series, 0);
        }
        for cause in &CAUSES[..Cause::Suspended as usize] {
            meter.count_by_cause(FALLBACKS, cause, 0);
        }
        let telemetry = Self {
            meter,
            totals,
            adviser: Adviser::new(is_for_writes),
            failure_lines: Throttle::default(),
            suspension_lines: Throttle::default(),
            mismatch_lines: Throttle::default(),
        };
        telemetry.move_queue_depth(0);
        telemetry
    }

    #[inline]
    pub(crate) fn name(&self) -> &str {
        self.meter.name()
    }

    #[inline]
    pub(crate) fn count(&self, counter: Counter, by: u64) {
        if by > 0 {
            self.totals.counters[counter as usize].fetch_add(by, Relaxed);
            self.meter.count(SERIES[counter as usize], by);
            #[cfg(feature = "testing")]
            super::watch::record(self.name(), |record| {
                record.totals.counters[counter as usize].fetch_add(by, Relaxed);
            });
        }
    }

    /// A batch of `keys` has ended. `times` gives how long it waited to start, and then ran.
    pub(crate) fn count_batch(&self, keys: usize, times: impl FnOnce() -> (Duration, Duration)) {
        self.count(Counter::Batches, 1);
        self.count(Counter::Keys, keys as u64);
        #[cfg(feature = "testing")]
        super::watch::record(self.name(), |record| record.batch_sizes.push(keys));
        if cfg!(feature = "metrics") {
            let (meter, (waited, ran)) = (&self.meter, times());
            meter.record("collapse_batch_size", keys as f64);
            meter.record("collapse_queue_wait_seconds", waited.as_secs_f64());
            meter.record("collapse_batch_duration_seconds", ran.as_secs_f64());
        }
    }

    pub(crate) fn count_fallbacks(&self, cause: Cause, calls: u64) {
        let before = self.totals.fallbacks[cause as usize].fetch_add(calls, Relaxed);
        self.note_fallbacks(before, calls);
        #[cfg(feature = "testing")]
        super::watch::record(self.name(), |record| {
            record.totals.fallbacks[cause as usize].fetch_add(calls, Relaxed);
        });
        self.meter
            .count_by_cause(FALLBACKS, CAUSES[cause as usize], calls);
    }

    pub(crate) fn count_cache_hits(&self, hits: u64) {
        self.count(Counter::Calls, hits);
        self.count(Counter::CacheHits, hits);
    }

    pub(crate) fn move_queue_depth(&self, by: isize) {
        self.meter.move_gauge("collapse_queue_depth", by as f64);
    }

    pub(crate) fn set_fallback_limit(&self, limit: usize) {
        self.meter
            .set_gauge("collapse_fallback_limit", limit as f64);
    }

    pub(crate) fn move_suspended_scopes(&self, by: i64) {
        self.totals.suspended_scopes.fetch_add(by, Relaxed);
        self.meter
            .move_gauge("collapse_suspended_scopes", by as f64);
    }

    /// Batching was suspended in a scope, or has resumed.
    pub(crate) fn note_suspension(&self, is_suspended: bool, now: Instant) {
        self.move_suspended_scopes(if is_suspended { 1 } else { -1 });
        let Some(skipped) = self.suspension_lines.admit(now) else {
            return;
        };
        let (name, skipped) = (self.name(), (skipped > 0).then_some(skipped));
        contained(|| match is_suspended {
            true => {
                tracing::warn!(target: TARGET, name, skipped, "batching suspended: batches keep failing, so calls run the body")
            }
            false => tracing::info!(target: TARGET, name, skipped, "batching resumed"),
        });
    }

    pub(crate) fn log_failed_batch(&self, span: Option<&ContainedSpan>, cause: &str, now: Instant) {
        let Some(skipped) = self.failure_lines.admit(now) else {
            return;
        };
        let (span, name) = (span.and_then(ContainedSpan::id), self.name());
        let skipped = (skipped > 0).then_some(skipped);
        contained(
            || tracing::warn!(target: TARGET, parent: span, name, cause, skipped, "batch failed"),
        );
    }

    /// Starts the series of `verify` at 0, so that an alert sees the first mismatch.
    pub(crate) fn announce_verification(&self) {
        for counter in [Counter::Verified, Counter::Mismatches] {
            self.meter.count(SERIES[counter as usize], 0);
        }
    }

    /// A call was verified. A `mismatch` names the kinds of answer that the batch and the body gave.
    pub(crate) fn count_verified(&self, mismatch: Option<(&str, &str)>, now: Instant) {
        self.count(Counter::Verified, 1);
        let Some((batch, body)) = mismatch else {
            return;
        };
        self.count(Counter::Mismatches, 1);
        let Some(skipped) = self.mismatch_lines.admit(now) else {
            return;
        };
        let (name, skipped) = (self.name(), (skipped > 0).then_some(skipped));
        contained(
            || tracing::warn!(target: TARGET, name, batch, body, skipped, "the batch and the body disagree"),
        );
    }

    /// Tells the user of something to change. The caller sees to it that this is said only once.
    pub(crate) fn advise(&self, advice: &str) {
        contained(|| tracing::warn!(target: TARGET, name = self.name(), "{advice}"));
    }

    pub(crate) fn add_to(&self, stats: &mut FunctionStats) {
        self.totals.add_to(stats);
    }
}

impl Totals {
    pub(super) fn add_to(&self, stats: &mut FunctionStats) {
        let total = |counter: Counter| self.counters[counter as usize].load(Relaxed);
        stats.calls += total(Counter::Calls);
        stats.merged_calls += total(Counter::MergedCalls);
        stats.batches += total(Counter::Batches);
        stats.keys += total(Counter::Keys);
        stats.failed_batches += total(Counter::FailedBatches);
        stats.restarts += total(Counter::Restarts);
        stats.cache_hits += total(Counter::CacheHits);
        stats.resent_batches += total(Counter::ResentBatches);
        stats.verified += total(Counter::Verified);
        stats.mismatches += total(Counter::Mismatches);
        stats.unbatched_calls += total(Counter::UnbatchedCalls);
        stats.split_batches += total(Counter::SplitBatches);
        stats.suspended_scopes += self.suspended_scopes.load(Relaxed).max(0) as u64;
        let fallbacks = |cause: Cause| self.fallbacks[cause as usize].load(Relaxed);
        stats.fallbacks.timeout += fallbacks(Cause::Timeout);
        stats.fallbacks.error += fallbacks(Cause::Error);
        stats.fallbacks.panic += fallbacks(Cause::Panic);
        stats.fallbacks.abandoned += fallbacks(Cause::Abandoned);
        stats.fallbacks.missing += fallbacks(Cause::Missing);
        stats.fallbacks.duplicate += fallbacks(Cause::Duplicate);
        stats.fallbacks.suspended += fallbacks(Cause::Suspended);
    }
}
