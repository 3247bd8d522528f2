//! The promises of `docs/guarantees.md`, as a user sees them.
//!
//! The fallback turns a bug into a slow pass, so each test asserts who answered and when.

use collapse_tests::backend;

mod batch_slots;
mod deadlines;
mod dropped_callers;
mod fallback;
mod fallback_slots;
mod fan_out;
mod foreign_block_on;
mod freshness;
mod idle;
mod large_batches;
mod late_runners;
mod load;
mod lone_calls;
mod model;
mod moved_values;
mod overlap;
mod own_answer;
mod panics;
mod periods;
mod reentry;
mod runtimes;
mod small_batches;
mod stalled_callers;
