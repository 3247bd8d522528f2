//! Owned copies of `self` and the arguments, for a batch that runs in a task of its own.
//!
//! That task may outlive the call that started it, so it can borrow nothing from the caller.

use std::borrow::Borrow;

use super::decoy::{Decoy, Unmet};

/// A copy of a `T`, which can be lent out as the `&T` that the batch function takes.
pub struct Owned<T: ToOwned + ?Sized>(pub T::Owned);

impl<T: ToOwned + ?Sized> Owned<T> {
    pub fn lend(&self) -> &T {
        self.0.borrow()
    }

    /// For an argument that is passed by value to a batch function that may be called again.
    pub fn copy(&self) -> T::Owned {
        self.lend().to_owned()
    }
}

/// `self` and an argument each have a trait, since their messages name different fixes.
macro_rules! owned_copies {
    ($($(#[$message:meta])* $name:ident;)*) => {$(
        $(#[$message])*
        pub trait $name {
            /// A tuple of one: the copy.
            type Checked;

            fn own(&self) -> Self::Checked;
        }

        #[diagnostic::do_not_recommend]
        impl<T: ToOwned + ?Sized> $name for T {
            type Checked = (Owned<T>,);

            fn own(&self) -> Self::Checked {
                (Owned(self.to_owned()),)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized> $name for T
        where
            Decoy<T>: Unmet,
        {
            type Checked = ();

            fn own(&self) {}
        }
    )*};
}

owned_copies! {
    #[diagnostic::on_unimplemented(
        message = "the batch runs in a task of its own, but `{Self}` is not `Clone`",
        label = "that task needs its own copy of this",
        note = "take `self: &Arc<Self>`, or make the type a `Clone` whose clones share their state",
        note = "in a trait that is used as `dyn`, take `self: Arc<Self>`"
    )]
    OwnedReceiver;

    #[diagnostic::on_unimplemented(
        message = "the batch runs in a task of its own, but `{Self}` is not `Clone` or `ToOwned`",
        label = "that task needs its own copy of this",
        note = "take it as `&Arc<{Self}>`, or make the type a `Clone` whose clones share their state"
    )]
    OwnedArgument;
}

#[diagnostic::on_unimplemented(
    message = "the batch runs in a task of its own, but `{Self}` is not `Send + Sync`",
    label = "that task may use this on another thread",
    note = "use `Arc` in place of `Rc`, and a `Mutex` or an atomic in place of a `RefCell` or a `Cell`",
    note = "for a type parameter, or `Self` in a trait, add the bounds `Send + Sync + 'static` to it or to the trait"
)]
pub trait ThreadSafe {
    fn check(&self) {}
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + ?Sized> ThreadSafe for T {}
