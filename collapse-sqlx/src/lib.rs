//! Call coalescing for PostgreSQL through sqlx.
//!
//! For reads, `#[sql_collapser]` turns concurrent runs of a query into one. It derives the batch from
//! the statement, so there is no batch function to write.
//!
//! For `#[write_collapser]`, [`wrote_nothing`] is a `split_if` and [`copy_error`] an `on_error`. If these
//! are all that you need, turn off the default feature `attribute`.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

#[cfg(feature = "attribute")]
#[expect(missing_docs, reason = "it is public only for generated code")]
mod codegen;
mod errors;

#[cfg(feature = "attribute")]
mod hidden {
    /// For generated code only. Not public API: it may change in any release.
    pub mod __private {
        pub use collapse_runtime as runtime;

        pub use crate::codegen::*;
    }
}

// The re-export is hidden and the module is not, because the compiler names the contents of a
// hidden module by their full paths in users' errors.
#[cfg(feature = "attribute")]
#[doc(hidden)]
pub use crate::hidden::__private;

#[cfg(feature = "attribute")]
#[doc = include_str!("sql_collapser.md")]
pub use collapse_sqlx_macros::sql_collapser;

pub use crate::errors::{copy_error, wrote_nothing};
