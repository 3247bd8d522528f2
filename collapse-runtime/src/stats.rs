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

pub use crate::observe::{Fallbacks, FlusherStats, FunctionStats, Snapshot};
use crate::registry;

/// The stats of every function called so far and of every live Flusher.
#[must_use]
pub fn snapshot() -> Snapshot {
    Snapshot {
        functions: functions(|_| true),
        flushers: registry::flusher_stats(),
    }
}

/// The stats of the function called `name`, or `None` if it has not been called yet.
#[must_use]
pub fn function(name: &str) -> Option<FunctionStats> {
    functions(|other| other == name).pop()
}

fn functions(is_wanted: impl Fn(&str) -> bool) -> Vec<FunctionStats> {
    let mut by_name = BTreeMap::<&str, FunctionStats>::new();
    for function in registry::functions() {
        if is_wanted(function.name()) {
            let stats = by_name.entry(function.name()).or_default();
            stats.name = function.name().to_owned();
            function.add_stats_to(stats);
        }
    }
    by_name.into_values().collect()
}
