//! The engine behind the attribute. `docs/architecture.md` has the map.
//!
//! Keys, scopes and values are type-erased here, so that this code is compiled once and not for
//! every annotated function. [`crate::codegen`] puts the types back.

mod alarm;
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
mod reentry;
mod runtime;
mod site;
mod state;
mod telemetry;

use std::any::Any;

pub(crate) use self::batch::{Cause, Outcome};
pub(crate) use self::call::{Call, Turn};
pub(crate) use self::fallback::BodyRun;
pub use self::fetch::Report;
pub(crate) use self::fetch::{Fetch, Sent};
pub use self::function::Function;
pub(crate) use self::keys::Slot;
pub(crate) use self::reentry::is_inside_a_batch;
pub use self::site::{Options, Site};

/// A user's value whose type only [`crate::codegen`] knows.
pub(crate) type Erased = dyn Any + Send + Sync;

/// Puts the type back on an erased value.
pub(crate) fn unerase<T: 'static>(value: &Erased) -> &T {
    value.downcast_ref().expect(ONE_TYPE)
}

pub(crate) const ONE_TYPE: &str = "each instantiation of a function has its own state";
