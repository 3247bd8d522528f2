//! Keys and compared arguments: what they must be, and how they are stored.

use std::borrow::Cow;
use std::hash::Hash;

use super::decoy::{Decoy, Unmet};
use super::write::BorrowedItem;
use crate::erased::{Compared, Part};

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
    note = "if it is a key, add `#[derive(Clone, PartialEq, Eq, Hash)]` to its type",
    note = "if it is a pool, client or cache, list the argument in `context(..)`"
)]
pub trait CollapsedKey<Unnamed = ()> {
    /// A tuple of one: the key, owned.
    type Checked;

    fn stored(&self, _: Unnamed) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T, Unnamed> CollapsedKey<Unnamed> for T
where
    T: ToOwned<Owned: Hash + Eq + Clone + Send + Sync + 'static> + ?Sized,
{
    type Checked = (T::Owned,);

    fn stored(&self, _: Unnamed) -> Self::Checked {
        (self.to_owned(),)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized, Unnamed> CollapsedKey<Unnamed> for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn stored(&self, _: Unnamed) {}
}

/// A trait for arguments whose type has a lifetime inside it. `$leaf` stores what they borrow.
macro_rules! borrowing {
    ($name:ident, $leaf:ident) => {
        #[diagnostic::on_unimplemented(
            message = "`{Self}` borrows, so it cannot be stored for a batch",
            label = "this must outlive the call",
            note = "a reference or `Cow` is stored owned, alone or in an `Option`, a slice or a `Vec`; \
                take other borrowed parts as arguments of their own",
            note = "if it is a pool, client or request context, list the argument in `context(..)`"
        )]
        pub trait $name {
            /// A tuple of one: the argument, owned.
            type Checked;

            fn stored(&self, _: impl Sized) -> Self::Checked;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $leaf + ?Sized> $name for &T {
            type Checked = T::Checked;

            fn stored(&self, _: impl Sized) -> Self::Checked {
                T::stored(self, ())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: $leaf + ToOwned + ?Sized> $name for Cow<'_, T> {
            type Checked = T::Checked;

            fn stored(&self, _: impl Sized) -> Self::Checked {
                T::stored(self, ())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: $name<Checked = (Owned,)>, Owned> $name for Option<T> {
            type Checked = (Option<Owned>,);

            fn stored(&self, _: impl Sized) -> Self::Checked {
                (self.as_ref().map(|inner| inner.stored(()).0),)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: $name<Checked = (Owned,)>, Owned> $name for [T] {
            type Checked = (Vec<Owned>,);

            fn stored(&self, _: impl Sized) -> Self::Checked {
                (self.iter().map(|element| element.stored(()).0).collect(),)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: $name<Checked = (Owned,)>, Owned> $name for Vec<T> {
            type Checked = (Vec<Owned>,);

            fn stored(&self, _: impl Sized) -> Self::Checked {
                $name::stored(self.as_slice(), ())
            }
        }
    };
}

borrowing!(BorrowingArgument, CollapsedKey);
borrowing!(BorrowingItem, BorrowedItem);

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared, so calls cannot be grouped by it",
    label = "calls share a batch only if this is equal",
    note = "for a pool, client or cache passed as an argument, list it in `context(..)`",
    note = "for a value such as a tenant, add `#[derive(Clone, PartialEq, Eq, Hash)]` to its type",
    note = "for `scope`, a field of type `collapse_runtime::Scope` can stand in for a pool",
    note = "for a type parameter, add the bounds `Hash + Eq + Clone + Send + Sync + 'static`"
)]
pub trait ComparedArgument<Unnamed> {
    fn part<'a>(value: &'a Compared<'a, Self>, _: Unnamed) -> &'a dyn Part;
}

#[diagnostic::do_not_recommend]
impl<T, Unnamed> ComparedArgument<Unnamed> for T
where
    T: Hash + Eq + ToOwned<Owned: Send + Sync + 'static> + ?Sized,
{
    fn part<'a>(value: &'a Compared<'a, Self>, _: Unnamed) -> &'a dyn Part {
        value
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is passed by value but is not `Clone`",
    label = "the batch function and the body may both need it",
    note = "take it by reference, or put it in an `Arc`",
    note = "if it is a type parameter, add the bound `Clone`"
)]
pub trait SharedArgument<Unnamed> {
    /// A copy for the batch function. The caller keeps its own for the body.
    fn share(&self, _: Unnamed) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone, Unnamed> SharedArgument<Unnamed> for T {
    fn share(&self, _: Unnamed) -> Self {
        self.clone()
    }
}

/// Shadows the key arguments in batch code, which serves other callers' keys too.
pub struct KeyIsNotInScope;
