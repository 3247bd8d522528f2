//! The batch function, as the engine sees it.

use std::any::Any;
use std::cmp::Ordering;
use std::pin::Pin;
use std::sync::Arc;

use crate::erased::Erased;

/// What one call writes.
pub(crate) type Item = Box<Erased>;

/// What one call returns.
pub(crate) type Answer = Box<dyn Any + Send>;

pub(crate) type Writing = Pin<Box<dyn Future<Output = Reply> + Send>>;

/// The batch function, with its own copies of one caller's `self` and other arguments.
pub(crate) trait Writer: Send + Sync {
    /// By their `unique_by` values.
    fn compare(&self, first: &Item, second: &Item) -> Ordering;

    fn write(self: Arc<Self>, items: Vec<Item>) -> Writing;
}

/// How one call of the batch function ended. Each `problem` is for the log.
pub(crate) enum Reply {
    /// In the order of the items. Nobody has checked their number yet.
    Written(Vec<Answer>),
    /// Rows that cannot be matched to the items.
    WrongRows { problem: &'static str },
    /// An error for which `split_if` is true: nothing was written.
    Refused { items: Vec<Item>, problem: String },
    /// Any other error. The items come back only so that `on_error` can read them.
    Failed {
        items: Vec<Item>,
        error: Arc<Erased>,
        problem: String,
    },
}
