//! Items: what they must be, and how they are stored and lent.
//!
//! Generated code passes a closure as each check's `Unnamed`. The compiler cannot write a bound that
//! holds a closure's type, so it does not advise adding these hidden traits to a type parameter.

use std::marker::PhantomData;
use std::slice;

use crate::codegen::decoy::{Decoy, Unmet};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an item of a collapsed write",
    label = "this moves to the batch's task, so it must be `Send + Sync + 'static`",
    note = "use `Arc` in place of `Rc`, and a `Mutex` or an atomic in place of a `RefCell` or a `Cell`",
    note = "if it is a type parameter, add those bounds to it"
)]
pub trait MovedItem<Unnamed> {
    /// A tuple of one: a `Movable`.
    type Checked;

    fn check(&self, _: Unnamed) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static, Unnamed> MovedItem<Unnamed> for T {
    type Checked = (Movable,);

    fn check(&self, _: Unnamed) -> (Movable,) {
        (Movable,)
    }
}

#[diagnostic::do_not_recommend]
impl<T, Unnamed> MovedItem<Unnamed> for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn check(&self, _: Unnamed) {}
}

/// The check borrows the item, since one that took it would report a mistake twice.
pub struct Movable;

impl Movable {
    /// Does nothing, except that after a failed check the result's type is unknown.
    pub fn via<T>(self, item: T) -> T {
        item
    }
}

#[diagnostic::on_unimplemented(
    message = "a borrowed `{Self}` cannot be stored for a batch",
    label = "the batch's task needs a copy of this, which is `Send + Sync + 'static`",
    note = "if it is an item, take it by value, or add `#[derive(Clone)]` to its type",
    note = "if it is a type parameter, add the bounds `Clone + Send + Sync + 'static`, or encode it \
        first and collapse a function that takes the bytes",
    note = "if it is a pool or a client, list the argument in `context(..)`"
)]
pub trait BorrowedItem<Unnamed = ()> {
    /// A tuple of one: the item, owned.
    type Checked;

    fn stored(&self, _: Unnamed) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Send + Sync + 'static> + ?Sized, Unnamed> BorrowedItem<Unnamed> for T {
    type Checked = (T::Owned,);

    fn stored(&self, _: Unnamed) -> Self::Checked {
        (self.to_owned(),)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized, Unnamed> BorrowedItem<Unnamed> for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn stored(&self, _: Unnamed) {}
}

#[diagnostic::on_unimplemented(
    message = "the batch function takes `{Self}`, but it is lent `&[{T}]`",
    label = "this must take `&[{T}]` or `impl Iterator<Item = &{T}>` in place of the item",
    note = "items are only lent, so that one can go back to its caller for the body",
    note = "if only one argument is the item, name it: `item = event`",
    note = "to convert the items, write a closure: `batch = |items| self.insert_all(convert(items))`"
)]
pub trait ItemsArgument<'a, T>: Sized {
    fn lend(items: &'a [T], _: &LentAs<T, Self>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<'a, T> ItemsArgument<'a, T> for &'a [T] {
    fn lend(items: &'a [T], _: &LentAs<T, Self>) -> Self {
        items
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T> ItemsArgument<'a, T> for slice::Iter<'a, T> {
    fn lend(items: &'a [T], _: &LentAs<T, Self>) -> Self {
        items.iter()
    }
}

/// Records the type `A` in which the batch function takes its items.
pub struct LentAs<T, A>(PhantomData<fn(T, A)>);

impl<T, A> LentAs<T, A> {
    pub const NEW: Self = Self(PhantomData);
}

/// `(&lent).settle_items()` tries this first, so a parameter such as `impl Iterator` or
/// `impl IntoIterator`, whose type the call left open, becomes the slice's iterator.
impl<T> LentAs<T, slice::Iter<'_, T>> {
    pub fn settle_items(&self) {}
}

pub trait LentAsDeclared {
    fn settle_items(&self) {}
}

impl<T, A> LentAsDeclared for &LentAs<T, A> {}

/// Shadows the item arguments in batch code, which serves other callers' items too.
pub struct ItemIsNotInScope;
