//! All that the engines ask of the platform: a lock, a clock, timers, the scheduler and unwinding.
//!
//! The model checker stands in for the first four, so nothing else has a second version for it.

mod alarm;
#[cfg(not(all(test, collapse_loom)))]
mod blocked;
#[cfg(not(all(test, collapse_loom)))]
mod busy;
mod census;
mod lock;
#[cfg_attr(all(test, collapse_loom), path = "simulated.rs")]
#[cfg_attr(not(all(test, collapse_loom)), path = "tokio.rs")]
mod provider;
pub(crate) mod reentry;
#[cfg(not(all(test, collapse_loom)))]
mod scheduler;
pub(crate) mod unwind;

pub(crate) use self::alarm::Alarm;
pub(crate) use self::census::Census;
pub(crate) use self::lock::{AtomicU64, AtomicUsize, Mutex};
pub(crate) use self::provider::*;
