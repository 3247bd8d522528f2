//! The engine behind the attribute. `docs/architecture.md` has the map.
//!
//! Keys, scopes and values are type-erased here, so that this code is compiled once and not for
//! every annotated function. [`crate::codegen`] puts the types back.

mod batch;
mod call;
mod caller;
mod fallback;
mod fetch;
mod function;
mod gate;
mod group;
mod groups;
mod keys;
#[cfg(all(test, collapse_loom))]
mod model;
mod recent;
mod site;
mod state;
mod telemetry;

pub(crate) use self::batch::Outcome;
pub(crate) use self::call::{Call, Turn};
pub(crate) use self::fallback::BodyRun;
pub use self::fetch::Report;
pub(crate) use self::fetch::{Fetch, Sent};
pub use self::function::Function;
pub(crate) use self::keys::Slot;
pub use self::site::{Options, Site};

pub(crate) use crate::erased::{Erased, ONE_TYPE, unerase};
pub(crate) use crate::observe::Cause;
