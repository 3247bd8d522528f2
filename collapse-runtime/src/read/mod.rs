//! The engine behind `#[request_collapser]`. `docs/architecture.md` has the map and the glossary.
//!
//! Keys, scopes and values are type-erased here, so that this code is compiled once and not for
//! every annotated function. [`crate::codegen`] puts the types back.

mod attempt;
mod batch;
mod buffer;
mod call;
mod fallback;
pub(crate) mod flight;
mod keys;
mod ledger;
mod listed_keys;
mod machine;
#[cfg(all(test, collapse_loom))]
mod model;
mod partition;
mod report;
mod route;
mod seat;
mod shared_run;
mod tries;

pub use self::attempt::Report;
pub(crate) use self::attempt::{Fetch, Sent, Spawned};
pub(crate) use self::batch::Outcome;
pub(crate) use self::call::{Call, Turn};
pub(crate) use self::fallback::BodyRun;
pub(crate) use self::machine::KeyIndex;
pub use self::partition::{Function, Partition};
pub(crate) use self::tries::{AfterRefusal, Tries};
