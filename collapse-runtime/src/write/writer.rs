//! The batch function, as the engine sees it.

use std::cmp::Ordering;
use std::pin::Pin;
use std::sync::Arc;

use crate::erased::Erased;

/// What one call writes. Once written, it holds what the call returns.
pub(crate) type Item = Box<Erased>;

pub(crate) type Writing = Pin<Box<dyn Future<Output = Reply> + Send>>;

/// The batch function, with its own copies of one caller's `self` and other arguments.
pub(crate) trait Writer: Send + Sync {
    /// By their `unique_by` values.
    fn compare(&self, first: &Item, second: &Item) -> Ordering;

    fn write(self: Arc<Self>, items: Vec<Item>) -> Writing;
}

/// How one call of the batch function ended. Each `problem` is for the log.
pub(crate) enum Reply {
    /// The items, in the same order.
    Written(Vec<Item>),
    /// Rows that cannot be matched to the items.
    WrongRows { problem: String },
    /// An error for which `split_if` is true: nothing was written.
    Refused { items: Vec<Item>, problem: String },
    /// Any other error. The items come back only so that `on_error` can read them.
    Failed {
        items: Vec<Item>,
        error: Arc<Erased>,
        problem: String,
    },
}
