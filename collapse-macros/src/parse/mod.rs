//! Tokens to syntax: the attribute's options, and the function under it.

mod attribute;
mod closure;
mod context;
mod function;
mod item;
mod neighbours;
mod options;
mod parameter;
mod task_locals;
mod types;
mod values;
mod variables;

pub(crate) use self::attribute::Attribute;
pub(crate) use self::context::Context;
pub(crate) use self::function::{Function, async_block};
pub(crate) use self::item::Item;
pub(crate) use self::neighbours::{is_cache_lookup, may_be_macro, may_read};
pub(crate) use self::options::{Options, Written};
pub(crate) use self::parameter::{Parameter, idents, is_marked_unused, variables};
pub(crate) use self::task_locals::{Same, TaskLocals};
pub(crate) use self::types::{Passing, borrows, open_parts};
pub(crate) use self::values::{Batch, Callback, OnMissing, Scope, ungrouped};
pub(crate) use self::variables::free_variables;
