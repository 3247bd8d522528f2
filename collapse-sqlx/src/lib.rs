//! Call coalescing for PostgreSQL through sqlx.
//!
//! For `#[write_collapser]`, [`wrote_nothing`] is a `split_if` and [`copy_error`] an `on_error`.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

mod errors;

pub use crate::errors::{copy_error, wrote_nothing};
