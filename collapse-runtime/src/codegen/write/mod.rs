//! What the code that `#[write_collapser]` generates calls, apart from what it shares with reads.

mod batch;
mod call;
mod items;
mod results;
mod unique;

pub use self::batch::Outcome;
pub use self::call::{CannotFail, JoinWrites, Returned, Visit, WriteBody, WriteSite, WriteStep};
pub use self::items::{
    BorrowedItem, ItemIsNotInScope, ItemsArgument, LentAs, LentAsDeclared, MovedItem,
};
pub use self::results::{
    BareResults, ClonedError, FallibleBatch, NeverFails, NoResults, ResultsOfBatch, SentError,
    WithoutSplitIf, WriteOutput, WriteResult,
};
pub use self::unique::{MatchedRows, RowOfWrite, RowsOfBatch, UniqueValue, ValueOfRow};
