//! Tokens to syntax: the attribute's options, and the function under it.

mod function;
mod options;
mod parameter;
mod values;

pub(crate) use self::function::Function;
pub(crate) use self::options::{Options, Written};
pub(crate) use self::parameter::{Parameter, Passing, idents, is_marked_unused};
pub(crate) use self::values::{Batch, Callback, OnMissing, Scope, ungrouped};
