//! Turns concurrent one-key calls into a few batch calls.
//!
//! For reads, put [`#[request_collapser]`](request_collapser) on the function that loads one key,
//! and name the function that loads many. Its callers do not change.
//!
//! ```
//! use collapse_runtime::request_collapser;
//! use std::collections::HashMap;
//!
//! #[request_collapser(batch = "name_of_many")]
//! async fn name_of(id: u64) -> Option<String> {
//!     Some(format!("user {id}")) // Runs only if the batch fails or is too slow.
//! }
//!
//! async fn name_of_many(ids: &[u64]) -> HashMap<u64, String> {
//!     assert_eq!(ids, [1, 2]);
//!     ids.iter().map(|id| (*id, format!("user {id}"))).collect()
//! }
//!
//! # #[tokio::main] async fn main() {
//! let (first, _, again) = tokio::join!(name_of(1), name_of(2), name_of(1));
//! assert_eq!(first, again);
//! # }
//! ```
//!
//! For writes, [`#[write_collapser]`](write_collapser) does the same, and gives each caller its own
//! result. Where callers should not wait, a [`Flusher`] batches items by size or time, through
//! bounded, ordered lanes.
//!
//! In production, [`settings`] tunes a function or switches it off, [`stats`] shows whether it
//! helps, and [`request`] caches its answers for one request. Failures are logged with `tracing`.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `metrics` | Counters and histograms, through `metrics` 0.25. An exporter on another version receives none. |
//! | `serde` | Loading [`Settings`] and [`settings::Config`] from any format. |
//! | `testing` | The module `testing`: count a test's queries, and fail it if a batch fails. |
//! | `tower` | `request::RequestScopeLayer`, which opens a [`request_scope`] for each request. |

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

mod codegen;
mod config;
mod control;
mod erased;
pub mod flusher;
mod function;
mod gather;
mod limit;
mod observe;
mod read;
mod registry;
pub mod request;
mod rt;
mod scope;
pub mod settings;
pub mod stats;
#[cfg(feature = "testing")]
pub mod testing;
mod write;

mod hidden {
    /// For generated code only. Not public API: it may change in any release.
    pub mod __private {
        pub use collapse_macros::name_arguments;

        pub use crate::codegen::*;
    }
}

// The re-export is hidden and the module is not, because the compiler names the contents of a
// hidden module by their full paths in users' errors.
#[doc(hidden)]
pub use crate::hidden::__private;

// A deprecation warning always gives the full path, so this one's is kept short.
#[doc(hidden)]
pub use crate::codegen::MaybeCloned;

#[doc = include_str!("request_collapser.md")]
pub use collapse_macros::request_collapser;
#[doc = include_str!("write_collapser.md")]
pub use collapse_macros::write_collapser;

pub use crate::config::Settings;
pub use crate::flusher::{Batch, Flusher, Trigger};
pub use crate::request::request_scope;
pub use crate::scope::Scope;
