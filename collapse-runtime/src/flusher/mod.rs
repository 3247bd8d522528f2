//! Batches writes: the [`Flusher`], its [`Builder`] and its errors.

// An item's way through the files:
//
//   handle -> lanes -> lane -> worker -> delivery -> the user's handler
//
// `lanes` picks a lane and waits for room in it. A `lane` is a `queue` behind a lock, and the queue's
// `backlog` cuts the items into batches. The lane's `worker` task takes one batch at a time. Its
// `delivery` calls the handler as often as `recovery` says and announces each `ending`, which is
// what `submit` and a `drain` (flush or shutdown) wait for.

mod backlog;
mod batch;
mod builder;
mod delivery;
mod drain;
mod ending;
mod error;
mod handle;
mod lane;
mod lanes;
mod limits;
mod meter;
#[cfg(all(test, collapse_loom))]
mod model;
mod queue;
mod recovery;
mod shield;
mod worker;

pub use batch::{Batch, Trigger};
pub use builder::Builder;
pub use drain::{FlushError, ShutdownError};
pub use error::{BuildError, Failure, PushError, SubmitError};
pub use handle::Flusher;

pub use crate::observe::FlusherStats;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
