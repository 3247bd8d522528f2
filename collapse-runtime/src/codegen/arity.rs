//! Counting a batch function's parameters before it is called. If every argument was taken for a
//! part of the key, the call would get one error for the count and another for the keys' type.

use super::{Decoy, Unmet};

#[diagnostic::on_unimplemented(
    message = "the batch function does not take the keys as one argument",
    label = "this is passed one list of tuples, since every argument outside `context(..)` is part of the key",
    note = "if only one argument is the key, name it: `key = id`",
    note = "to convert the keys, write a closure: `batch = |keys| load_many(convert(keys))`"
)]
pub trait TakesArguments<Arguments> {
    /// A tuple of one: the function.
    type Checked;

    fn check(function: Self) -> Self::Checked;
}

macro_rules! arities {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<Function, Output, $first, $($rest),*> TakesArguments<($first, $($rest),*)> for Function
        where
            Function: FnOnce($first, $($rest),*) -> Output,
        {
            type Checked = (Function,);

            fn check(function: Self) -> (Self,) {
                (function,)
            }
        }

        arities!($($rest)*);
    };
}

// As many as the macro's `MOST_COUNTED`.
arities!(A B C D E F);

#[diagnostic::do_not_recommend]
impl<Function, Arguments> TakesArguments<Arguments> for Function
where
    Decoy<Function>: Unmet,
{
    type Checked = ();

    fn check(_: Self) {}
}
