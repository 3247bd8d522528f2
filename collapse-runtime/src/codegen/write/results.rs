//! What a batch function returns, and how each caller's result is made of it.

use std::convert::Infallible;
use std::marker::PhantomData;

use crate::codegen::decoy::{Decoy, Unmet};
use crate::codegen::shape::{ReturnType, Shape};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the result of a collapsed write",
    label = "this comes from the batch's task, so it must be `Send + 'static`",
    note = "use `Arc` in place of `Rc`; for a boxed error, write `Box<dyn Error + Send + Sync>`"
)]
pub trait WriteResult<Unnamed>: Sized {
    /// A tuple of one: the shape. A result is moved whole, so it is its own value.
    type Checked;

    fn check(returned: ReturnType<Self>, _: Unnamed) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<R: Send + 'static, Unnamed> WriteResult<Unnamed> for R {
    type Checked = (Shape<R, R>,);

    fn check(_: ReturnType<R>, _: Unnamed) -> Self::Checked {
        (Shape(PhantomData),)
    }
}

#[diagnostic::do_not_recommend]
impl<R, Unnamed> WriteResult<Unnamed> for R
where
    Decoy<R>: Unmet,
{
    type Checked = ();

    fn check(_: ReturnType<R>, _: Unnamed) {}
}

impl<R> Shape<R, R> {
    /// As [`Movable::via`](super::items::Movable::via), for the check of the result.
    pub fn via<T>(self, item: T) -> T {
        item
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch function gives `{Self}`, but each caller needs a `{R}`",
    label = "this must give a `Vec` with one result for each item, in the items' order",
    note = "for a function that returns `Result<V, E>`, give `Vec<V>` or `Vec<Result<V, E>>`, or `()` if `V` is `()`",
    note = "for rows in any order, give a `Vec` of them and write `row_key = |row| ..` in place of `positional`"
)]
pub trait ResultsOfBatch<R> {
    fn results<T>(shape: Shape<R, R>, items: &[T], output: Self) -> Vec<R>;
}

#[diagnostic::do_not_recommend]
impl<R> ResultsOfBatch<R> for Vec<R> {
    fn results<T>(_: Shape<R, R>, _: &[T], results: Self) -> Self {
        results
    }
}

#[diagnostic::do_not_recommend]
impl<V, E> ResultsOfBatch<Result<V, E>> for Vec<V> {
    fn results<T>(
        _: Shape<Result<V, E>, Result<V, E>>,
        _: &[T],
        values: Self,
    ) -> Vec<Result<V, E>> {
        values.into_iter().map(Ok).collect()
    }
}

#[diagnostic::do_not_recommend]
impl ResultsOfBatch<()> for () {
    fn results<T>(_: Shape<(), ()>, items: &[T], (): ()) -> Vec<()> {
        vec![(); items.len()]
    }
}

#[diagnostic::do_not_recommend]
impl<E> ResultsOfBatch<Result<(), E>> for () {
    fn results<T>(
        _: Shape<Result<(), E>, Result<(), E>>,
        items: &[T],
        (): (),
    ) -> Vec<Result<(), E>> {
        items.iter().map(|_| Ok(())).collect()
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch function gives `{Self}`: say whose result is which",
    label = "a guess could give a caller another's result",
    note = "for a `Vec` of rows in any order, as `RETURNING` gives, add `row_key = |row| row.id`, \
        which must give the item's `unique_by` value",
    note = "for a `Vec` with one result for each item, in the order of the slice that the batch \
        function is lent, add `positional`"
)]
pub trait NoResults {
    /// A tuple of one: the output.
    type Checked;

    fn check(output: Self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl NoResults for () {
    type Checked = ((),);

    fn check((): ()) -> ((),) {
        ((),)
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch can fail with `{Self}`: say after which errors nothing was written",
    label = "one bad item would fail every caller in its batch, and show them its error",
    note = "add `split_if = |error| ..`, true only of errors after which nothing was written, such as \
        a broken constraint; the batch is then halved until the bad item is alone",
    note = "for PostgreSQL through sqlx, write `split_if = collapse_sqlx::wrote_nothing`",
    note = "if no error is one item's fault, write `split_if = |_| false`"
)]
pub trait WithoutSplitIf: Sized {
    /// A tuple of one: the error.
    type Checked;

    fn check(error: Self) -> Self::Checked;
}

macro_rules! never_fail {
    ($($error:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl WithoutSplitIf for $error {
            type Checked = (Self,);

            fn check(error: Self) -> (Self,) {
                (error,)
            }
        }
    )*};
}

never_fail!(NeverFails, Infallible);

/// The error of a batch function that returns no `Result`. Unlike `Infallible` it is not `Clone`,
/// which keeps the impls of [`ClonedError`] apart.
pub struct NeverFails(Infallible);

/// Probes the batch function's return value. The inherent method wins over the trait's.
pub struct WriteOutput<T>(pub T);

impl<Results, E> WriteOutput<Result<Results, E>> {
    pub fn into_result(self) -> Result<Results, E> {
        self.0
    }
}

pub trait BareResults<Results> {
    fn into_result(self) -> Result<Results, NeverFails>;
}

impl<Results> BareResults<Results> for WriteOutput<Results> {
    fn into_result(self) -> Result<Results, NeverFails> {
        Ok(self.0)
    }
}

#[diagnostic::on_unimplemented(
    message = "this option is given the batch's error, but the batch function returns `{Self}`",
    label = "this needs a batch function that returns a `Result`",
    note = "remove the option: an `Err` for a single item goes to its caller as it is"
)]
pub trait FallibleBatch {
    /// A tuple of one: the output.
    type Checked;

    fn check(output: Self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<Results, E> FallibleBatch for Result<Results, E> {
    type Checked = (Self,);

    fn check(output: Self) -> (Self,) {
        (output,)
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch's error, `{Self}`, cannot be shown to several callers",
    label = "this needs an error that is `Send + Sync + 'static`",
    note = "for a boxed error, write `Box<dyn Error + Send + Sync>`"
)]
pub trait SentError {
    /// A tuple of one: the error.
    type Checked;

    fn check(error: Self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<E: Send + Sync + 'static> SentError for E {
    type Checked = (E,);

    fn check(error: E) -> (E,) {
        (error,)
    }
}

#[diagnostic::do_not_recommend]
impl<E> SentError for E
where
    Decoy<E>: Unmet,
{
    type Checked = ();

    fn check(_: E) {}
}

#[diagnostic::on_unimplemented(
    message = "the batch's error, `{Self}`, cannot be cloned into each caller's `{R}`",
    label = "after an error for which `split_if` is false, every caller in the batch needs one",
    note = "build each one from a reference to the batch's: `on_error = |error| MyError::Batch(error.to_string())`",
    note = "for sqlx, write `on_error = |error| collapse_sqlx::copy_error(error)`",
    note = "or have both functions return a `Result` with the same error type, and make that type `Clone`"
)]
pub trait ClonedError<R> {
    fn returned(shape: Shape<R, R>, error: &Self) -> R;
}

#[diagnostic::do_not_recommend]
impl<V, E: Clone> ClonedError<Result<V, E>> for E {
    fn returned(_: Shape<Result<V, E>, Result<V, E>>, error: &E) -> Result<V, E> {
        Err(error.clone())
    }
}

#[diagnostic::do_not_recommend]
impl<R> ClonedError<R> for NeverFails {
    fn returned(_: Shape<R, R>, error: &Self) -> R {
        match error.0 {}
    }
}
