//! Turns concurrent one-key calls into a few batch calls.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

pub mod flusher;
mod sync;

pub use flusher::{Batch, Flusher, Trigger};
