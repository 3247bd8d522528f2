//! Turns concurrent one-key calls into a few batch calls.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

mod collapser;
pub mod flusher;
mod part;
pub mod request;
mod scope;
pub mod settings;
pub mod stats;
mod sync;
mod typed;

/// For generated code only. Not public API: it may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::typed::*;
}

#[doc = include_str!("request_collapser.md")]
pub use collapse_macros::request_collapser;

pub use crate::flusher::{Batch, Flusher, Trigger};
pub use crate::request::request_scope;
pub use crate::scope::Scope;
pub use crate::settings::Settings;
