//! Turns concurrent one-key calls into a few batch calls.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

mod sync;
