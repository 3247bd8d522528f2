//! See whether collapsing helps.
//!
//! ```
//! # use collapse_runtime::{request_collapser, stats};
//! #[request_collapser(batch = "double_all", name = "double")]
//! async fn double(n: u32) -> u32 {
//!     n * 2
//! }
//!
//! async fn double_all(ns: &[u32]) -> Vec<(u32, u32)> {
//!     ns.iter().map(|n| (*n, n * 2)).collect()
//! }
//!
//! # #[tokio::main] async fn main() {
//! tokio::join!(double(1), double(2), double(2));
//!
//! let double = stats::function("double").expect("it has been called");
//! assert_eq!((double.calls, double.batches, double.keys), (3, 1, 2));
//! println!("{}", stats::snapshot());
//! # }
//! ```

use std::collections::BTreeMap;
use std::fmt;

pub use crate::flusher::FlusherStats;
use crate::{flusher, settings};

/// The stats of every function called so far and of every live Flusher.
#[must_use]
pub fn snapshot() -> Snapshot {
    Snapshot {
        functions: functions(|_| true),
        flushers: flusher::all_stats(),
    }
}

/// The stats of the function called `name`, or `None` if it has not been called yet.
#[must_use]
pub fn function(name: &str) -> Option<FunctionStats> {
    functions(|other| other == name).pop()
}

fn functions(is_wanted: impl Fn(&str) -> bool) -> Vec<FunctionStats> {
    let mut by_name = BTreeMap::<&str, FunctionStats>::new();
    for function in settings::functions() {
        if is_wanted(function.name()) {
            let stats = by_name.entry(function.name()).or_default();
            stats.name = function.name().to_owned();
            function.add_stats_to(stats);
        }
    }
    by_name.into_values().collect()
}

/// All stats at one moment. It displays as a line for each function and Flusher.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// In order of name.
    pub functions: Vec<FunctionStats>,
    /// Oldest first. A Flusher is listed while it has a handle or is draining.
    pub flushers: Vec<FlusherStats>,
}

/// Totals since the process started, for all functions of one name.
///
/// A call is counted when its batch ends, and a cache hit when its request scope does. A call that
/// goes straight to the body (switched off, re-entrant or outside tokio) is not counted.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FunctionStats {
    /// The `name` option, or the function's path.
    pub name: String,
    /// Calls that joined a batch or hit the request cache.
    pub calls: u64,
    /// Calls whose key another caller was already waiting for.
    pub merged_calls: u64,
    /// Batches sent, not counting restarts.
    pub batches: u64,
    /// Keys in those batches.
    pub keys: u64,
    /// Batches that returned an error, panicked, were abandoned or timed out, sent or not.
    pub failed_batches: u64,
    /// Times that a started batch was sent again, because its runner was dropped or stalled.
    pub restarts: u64,
    /// Calls that their batch did not answer.
    pub fallbacks: Fallbacks,
    /// Calls answered by the request cache.
    pub cache_hits: u64,
    /// Calls waiting for a batch now, whether or not it has started.
    pub queue_depth: u64,
}

/// Calls that fell back, by cause. Callers that share one run of the body each count.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Fallbacks {
    /// The batch outlasted `max_wait_ms`.
    pub timeout: u64,
    /// The batch returned an error, or the wrong number of `positional` values.
    pub error: u64,
    /// The batch panicked.
    pub panic: u64,
    /// The batch lost its runner three times.
    pub abandoned: u64,
    /// The batch had no value for the key.
    pub missing: u64,
    /// The batch had two values for the key.
    pub duplicate: u64,
}

impl Fallbacks {
    /// The sum over all causes.
    #[must_use]
    pub fn total(&self) -> u64 {
        self.by_cause().iter().map(|(_, count)| count).sum()
    }

    fn by_cause(&self) -> [(&'static str, u64); 6] {
        [
            ("timeout", self.timeout),
            ("error", self.error),
            ("panic", self.panic),
            ("abandoned", self.abandoned),
            ("missing", self.missing),
            ("duplicate", self.duplicate),
        ]
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for function in &self.functions {
            writeln!(f, "{function}")?;
        }
        for flusher in &self.flushers {
            writeln!(f, "{flusher}")?;
        }
        Ok(())
    }
}

impl fmt::Display for FunctionStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            calls,
            merged_calls,
            batches,
            keys,
            failed_batches,
            restarts,
            fallbacks,
            cache_hits,
            queue_depth,
        } = self;
        write!(
            f,
            "{name}: calls {calls} (merged {merged_calls}, cached {cache_hits}), \
             waiting {queue_depth}, batches {batches} (keys {keys}, failed {failed_batches}, \
             restarts {restarts}), {fallbacks}"
        )
    }
}

impl fmt::Display for Fallbacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fallbacks {}", self.total())?;
        let causes = self.by_cause().into_iter().filter(|(_, count)| *count > 0);
        let causes: Vec<_> = causes
            .map(|(cause, count)| format!("{cause} {count}"))
            .collect();
        if causes.is_empty() {
            return Ok(());
        }
        write!(f, " ({})", causes.join(", "))
    }
}
