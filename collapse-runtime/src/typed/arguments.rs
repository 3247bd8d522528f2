//! Keys and compared arguments: what they must be, and how they are stored.

use std::hash::Hash;

use crate::part::{Compared, Part};

/// `value.collapser_peel()` is a `&T`, whether `value` is a `T` or a `&T`.
pub trait Peel {
    fn collapser_peel(&self) -> &Self {
        self
    }
}

impl<T: ?Sized> Peel for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key of a collapsed function",
    label = "keys must be `Hash + Eq + Clone + Send + Sync + 'static`",
    note = "add `#[derive(Clone, PartialEq, Eq, Hash)]` to the key's type",
    note = "if this argument is a pool or client and not a key, list it in `context(..)`"
)]
pub trait Key {
    type Stored: Hash + Eq + Clone + Send + Sync + 'static;

    fn stored(&self) -> Self::Stored;
}

#[diagnostic::do_not_recommend]
impl<T> Key for T
where
    T: ToOwned<Owned: Hash + Eq + Clone + Send + Sync + 'static> + ?Sized,
{
    type Stored = T::Owned;

    fn stored(&self) -> T::Owned {
        self.to_owned()
    }
}

pub fn owned<T: Key + ?Sized>(key: &T) -> T::Stored {
    key.stored()
}

pub fn owned_option<T: Key + ?Sized>(key: Option<&T>) -> Option<T::Stored> {
    key.map(T::stored)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared, so calls cannot be grouped by it",
    label = "calls share a batch only if this is equal",
    note = "for a pool, client or cache, list the argument in `context(..)`",
    note = "for a value such as a tenant, add `#[derive(Clone, PartialEq, Eq, Hash)]` to its type"
)]
pub trait Comparable {
    fn part(&self) -> impl Part;
}

#[diagnostic::do_not_recommend]
impl<T> Comparable for T
where
    T: Hash + Eq + ToOwned<Owned: Send + Sync + 'static> + ?Sized,
{
    fn part(&self) -> impl Part {
        Compared(self)
    }
}

pub fn compared<T: Comparable + ?Sized>(value: &T) -> impl Part {
    value.part()
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is passed by value but is not `Clone`",
    label = "the batch function and the body may both need it",
    note = "take it by reference, or put it in an `Arc`"
)]
pub trait Shareable {
    fn share(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Shareable for T {
    fn share(&self) -> Self {
        self.clone()
    }
}

/// A copy of an argument for the batch function. The caller keeps its own for the body.
pub fn share<T: Shareable>(argument: &T) -> T {
    argument.share()
}

/// Shadows the key arguments in batch code, which serves other callers' keys too.
pub struct KeyIsNotInScope;
