//! What is counted for each function, and the names of its series.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use super::stats::FunctionStats;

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
pub(super) const SERIES: [&str; 12] = [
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

/// Why a caller falls back to the body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Timeout,
    Error,
    Panic,
    /// The batch lost its runner too often.
    Abandoned,
    Missing,
    /// The batch gave two rows for the key, or another item had a write's `unique_by` value.
    Duplicate,
    /// Batching was suspended, so the call was in no batch that was sent.
    Suspended,
}

/// Indexed by [`Cause`].
pub(super) const CAUSES: [&str; 7] = [
    "timeout",
    "error",
    "panic",
    "abandoned",
    "missing",
    "duplicate",
    "suspended",
];

/// On cache lines of its own: every call reads the fields around it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Totals {
    pub(super) counters: [AtomicU64; SERIES.len()],
    pub(super) fallbacks: [AtomicU64; CAUSES.len()],
    pub(super) suspended_scopes: AtomicI64,
    pub(super) stuck_batches: AtomicI64,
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
        stats.stuck_batches += self.stuck_batches.load(Relaxed).max(0) as u64;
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
