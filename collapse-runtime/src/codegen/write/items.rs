//! Items: what they must be, and how they are stored and lent.

use crate::codegen::decoy::{Decoy, Unmet};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an item of a collapsed write",
    label = "this moves to the batch's task, so it must be `Send + Sync + 'static`",
    note = "use `Arc` in place of `Rc`, and a `Mutex` or an atomic in place of a `RefCell` or a `Cell`"
)]
pub trait MovedItem {
    /// A tuple of one: a `Movable`.
    type Checked;

    fn check(&self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> MovedItem for T {
    type Checked = (Movable,);

    fn check(&self) -> (Movable,) {
        (Movable,)
    }
}

#[diagnostic::do_not_recommend]
impl<T> MovedItem for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn check(&self) {}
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
    note = "if it is a pool or a client, list the argument in `context(..)`"
)]
pub trait BorrowedItem {
    /// A tuple of one: the item, owned.
    type Checked;

    fn stored(&self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Send + Sync + 'static> + ?Sized> BorrowedItem for T {
    type Checked = (T::Owned,);

    fn stored(&self) -> Self::Checked {
        (self.to_owned(),)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> BorrowedItem for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn stored(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "the batch function takes `{Self}`, but it is lent `&[{T}]`",
    label = "this must take `&[{T}]` in place of the item",
    note = "items are only lent, so that one can go back to its caller for the body",
    note = "if only one argument is the item, name it: `item = event`",
    note = "to convert the items, write a closure: `batch = |items| self.insert_all(convert(items))`"
)]
pub trait ItemsArgument<'a, T> {
    fn lend(items: &'a [T]) -> Self;
}

#[diagnostic::do_not_recommend]
impl<'a, T> ItemsArgument<'a, T> for &'a [T] {
    fn lend(items: &'a [T]) -> Self {
        items
    }
}

/// Shadows the item arguments in batch code, which serves other callers' items too.
pub struct ItemIsNotInScope;
