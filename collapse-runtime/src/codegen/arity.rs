//! Counting a batch function's parameters before it is called. If every argument was taken for a
//! part of the key, the call would get one error for the count and another for the keys' type.

use super::decoy::{Decoy, Unmet};

macro_rules! arities {
    ($name:ident) => {};
    ($name:ident $first:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<Function, Output, $first, $($rest),*> $name<($first, $($rest),*)> for Function
        where
            Function: FnOnce($first, $($rest),*) -> Output,
        {
            type Checked = (Function,);

            fn check(function: Self) -> (Self,) {
                (function,)
            }
        }

        arities!($name $($rest)*);
    };
}

/// Reads and writes each have a trait, since their messages name different options.
macro_rules! counting {
    ($($(#[$message:meta])* $name:ident;)*) => {$(
        $(#[$message])*
        pub trait $name<Arguments> {
            /// A tuple of one: the function.
            type Checked;

            fn check(function: Self) -> Self::Checked;
        }

        // As many as the macro's `MOST_COUNTED`.
        arities!($name A B C D E F);

        #[diagnostic::do_not_recommend]
        impl<Function, Arguments> $name<Arguments> for Function
        where
            Decoy<Function>: Unmet,
        {
            type Checked = ();

            fn check(_: Self) {}
        }
    )*};
}

counting! {
    #[diagnostic::on_unimplemented(
        message = "the batch function does not take the keys as one argument",
        label = "this is passed one list of tuples, since every argument outside `context(..)` is part of the key",
        note = "if only one argument is the key, name it: `key = id`",
        note = "to convert the keys, write a closure: `batch = |keys| load_many(convert(keys))`"
    )]
    TakesArguments;

    #[diagnostic::on_unimplemented(
        message = "the batch function does not take the items as one argument",
        label = "this is lent one slice of tuples, since every argument outside `context(..)` is part of the item",
        note = "if an argument is a pool or a client, list it: `context(pool)`",
        note = "if only one argument is the item, name it: `item = event`"
    )]
    TakesItems;
}
