//! One annotated function's counters, series and logs.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::advice::{Adviser, ScopePart, WaitingScope};
use super::contained::contained;
use super::meter::Meter;
use super::span::{ContainedSpan, TARGET};
use super::stats::FunctionStats;
use super::throttle::Throttle;
use super::totals::{CAUSES, Cause, Counter, SERIES, Totals};

const FALLBACKS: &str = "collapse_fallbacks_total";
const STUCK_BATCHES: &str = "collapse_stuck_batches";

const STUCK: &str = "batch stuck: it has run for ten times `max_wait_ms`, and a write that has \
    started cannot be cancelled. If it waits for a row that one of its own callers has locked, it \
    never ends. Make the statement give up, and have `split_if` accept that error. In PostgreSQL: \
    WITH t AS (SELECT set_config('lock_timeout', '100ms', true)) UPDATE .. FROM t, ..";

pub(crate) struct Telemetry {
    meter: Meter,
    totals: Totals,
    adviser: Adviser,
    failure_lines: Throttle,
    suspension_lines: Throttle,
    mismatch_lines: Throttle,
    stuck_lines: Throttle,
}

impl Telemetry {
    pub(crate) fn new(name: &str, is_for_writes: bool) -> Self {
        let (meter, totals) = (Meter::new(name.into()), Totals::default());
        for series in SERIES {
            meter.count(series, 0);
        }
        for cause in CAUSES {
            meter.count_by_cause(FALLBACKS, cause, 0);
        }
        let telemetry = Self {
            meter,
            totals,
            adviser: Adviser::new(is_for_writes),
            failure_lines: Throttle::default(),
            suspension_lines: Throttle::default(),
            mismatch_lines: Throttle::default(),
            stuck_lines: Throttle::default(),
        };
        telemetry.move_queue_depth(0);
        if is_for_writes {
            telemetry.meter.move_gauge(STUCK_BATCHES, 0.0);
        }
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
        if let Some(advice) = self.adviser.note_fallbacks(&self.totals, before, calls) {
            self.advise(&advice);
        }
        #[cfg(feature = "testing")]
        super::watch::record(self.name(), |record| {
            record.count_fallbacks(cause, calls);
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

    /// Batching was suspended in this many more scopes, or has resumed in some.
    pub(crate) fn note_suspensions(&self, more: i64, now: Instant) {
        self.move_suspended_scopes(more);
        let Some(skipped) = self.suspension_lines.admit(now) else {
            return;
        };
        let (name, skipped) = (self.name(), (skipped > 0).then_some(skipped));
        contained(|| match more > 0 {
            true => {
                tracing::warn!(target: TARGET, name, skipped, "batching suspended: batches keep failing, so calls run the body")
            }
            false => tracing::info!(target: TARGET, name, skipped, "batching resumed"),
        });
    }

    /// Batches of writes were `found` stuck, or have `ended` after that.
    pub(crate) fn note_stuck_batches(&self, found: usize, ended: usize, now: Instant) {
        let change = found as i64 - ended as i64;
        self.totals.stuck_batches.fetch_add(change, Relaxed);
        self.meter.move_gauge(STUCK_BATCHES, change as f64);
        for skipped in (0..found).filter_map(|_| self.stuck_lines.admit(now)) {
            let (name, skipped) = (self.name(), (skipped > 0).then_some(skipped));
            contained(|| tracing::warn!(target: TARGET, name, skipped, "{STUCK}"));
        }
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

    /// A batch of `calls` has ended. Whether to call [`Self::review_scopes`] now.
    #[inline]
    pub(crate) fn note_sharing(&self, calls: u64, other_scopes: usize) -> bool {
        self.adviser.note_sharing(calls, other_scopes)
    }

    /// Warns if nearly all calls go alone. `scopes` are those that have a batch now.
    #[cold]
    pub(crate) fn review_scopes(&self, parts: &[ScopePart], scopes: &[WaitingScope]) {
        if let Some(advice) = self.adviser.review_scopes(&self.totals, parts, scopes) {
            self.advise(&advice);
        }
    }

    /// Tells the user of something to change. The caller sees to it that this is said only once.
    pub(crate) fn advise(&self, advice: &str) {
        contained(|| tracing::warn!(target: TARGET, name = self.name(), "{advice}"));
    }

    pub(crate) fn add_to(&self, stats: &mut FunctionStats) {
        self.totals.add_to(stats);
    }
}
