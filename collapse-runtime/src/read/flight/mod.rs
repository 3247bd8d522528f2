//! The engine behind `single_flight`: equal calls share a run of the body.
//!
//! A *flight* is the callers of one key that share a run. One of them, the *leader*, runs its body,
//! and the others *follow*. Here a partition serves one key of one scope, so that distinct keys never
//! wait for each other. [`flights`] decides, and [`partition`] puts that behind a lock with a timer.

mod call;
mod flights;
mod leader;
mod partition;

pub(crate) use self::call::{Call, Turn};
pub(crate) use self::leader::{Run, Share};
pub use self::partition::{Function, Partition};
