//! The engine behind `#[write_collapser]`.
//!
//! Nothing is written twice, and that rests on ownership. An item cannot be cloned here, so it is in
//! one place at a time: the queue, a batch, or its caller's hands. It comes out of a batch only in a
//! [`Reply::Refused`], which is the user's word that nothing was written. A batch's task has no
//! handle, so no code can cancel it. This module uses nothing of `read`, whose batches restart.
//!
//! Items, results and errors are type-erased. [`crate::codegen`] puts the types back.

mod batch;
mod call;
mod flights;
mod hold;
mod machine;
mod mailbox;
#[cfg(all(test, collapse_loom))]
mod model;
mod partition;
mod queue;
mod rows;
mod visit;
mod visit_count;
mod writer;

pub(crate) use self::call::{BodyRun, Call, Turn};
pub use self::partition::Partition;
pub(crate) use self::visit::{Entrance, Visit};
pub(crate) use self::writer::{Item, Reply, Writer, Writing};
