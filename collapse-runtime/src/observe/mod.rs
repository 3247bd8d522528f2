//! Counters, metrics, spans and logs. Nothing here is given a key or a value.
//!
//! A `tracing` subscriber and a `metrics` recorder are the application's code, and may panic, as a
//! log writer does on a closed pipe. So every call into one goes through [`contained`].

mod advice;
mod contained;
mod meter;
mod span;
mod stats;
mod telemetry;
mod throttle;
mod totals;
#[cfg(feature = "testing")]
pub(crate) mod watch;

pub use self::advice::ScopePart;
pub(crate) use self::advice::WaitingScope;
pub(crate) use self::contained::contained;
pub(crate) use self::meter::Meter;
pub(crate) use self::span::{BatchSpan, ContainedSpan};
pub use self::stats::{Fallbacks, FlusherStats, FunctionStats, Snapshot};
pub(crate) use self::telemetry::Telemetry;
pub(crate) use self::totals::{Cause, Counter};
