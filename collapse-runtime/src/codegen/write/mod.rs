//! What the code that `#[write_collapser]` generates calls, apart from what it shares with reads.

mod batch;
mod call;
mod items;
mod results;

pub use self::batch::Outcome;
pub use self::call::{JoinWrites, WriteBody, WriteSite, WriteStep};
pub use self::items::{BorrowedItem, ItemIsNotInScope, ItemsArgument, MovedItem};
pub use self::results::{
    BareResults, ClonedError, FallibleBatch, NeverFails, ResultsOfBatch, SentError, WriteOutput,
    WriteResult,
};
pub use crate::write::Visit;
