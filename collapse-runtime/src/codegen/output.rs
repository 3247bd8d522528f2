//! What the batch function returned: rows, bare or in a `Result`.

use std::any::type_name;
use std::convert::Infallible;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::decoy::{Decoy, Unmet};
use crate::erased::{Erased, ONE_TYPE};
use crate::observe::Cause;
use crate::read::{Outcome, Report};

/// Probes the batch function's return value. The inherent method wins over the trait's.
pub struct BatchOutput<T>(pub T);

impl<Rows, E> BatchOutput<Result<Rows, E>> {
    pub fn into_result(self) -> Result<Rows, E> {
        self.0
    }
}

pub trait Bare<Rows> {
    fn into_result(self) -> Result<Rows, Infallible>;
}

impl<Rows> Bare<Rows> for BatchOutput<Rows> {
    fn into_result(self) -> Result<Rows, Infallible> {
        Ok(self.0)
    }
}

/// Probes for the best way to log an error: `(&&&Failure(&error)).describe()`.
pub struct Failure<'a, E>(pub &'a E);

pub trait ByDisplay {
    fn describe(&self) -> String;
}

impl<E: Display> ByDisplay for &&Failure<'_, E> {
    fn describe(&self) -> String {
        format!("{:#}", self.0)
    }
}

pub trait ByDebug {
    fn describe(&self) -> String;
}

impl<E: Debug> ByDebug for &Failure<'_, E> {
    fn describe(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub trait ByTypeName {
    fn describe(&self) -> String;
}

impl<E> ByTypeName for Failure<'_, E> {
    fn describe(&self) -> String {
        format!("an error of type `{}`", type_name::<E>())
    }
}

/// A `Report` that carries the type of the error, if any, that `on_error` will be given, and
/// whether single keys can fail.
pub struct Fetched<E, P>(pub(super) Report, PhantomData<fn() -> (E, P)>);

impl<E, P> Fetched<E, P> {
    pub(super) fn new(report: Report) -> Self {
        Self(report, PhantomData)
    }

    /// Tells what `retry_after` and `split_if` have said of the error. A pause comes first.
    pub fn classified(mut self, pause: Option<Duration>, is_one_keys_fault: bool) -> Self {
        self.0.outcome = match (self.0.outcome, pause) {
            (Outcome::Rejected(error), Some(pause)) => Outcome::Refused(pause, Some(error)),
            (_, Some(pause)) => Outcome::Refused(pause, None),
            (Outcome::Rejected(error), None) if is_one_keys_fault => Outcome::BadKey(error),
            (outcome, None) => outcome,
        };
        self
    }

    fn with_problem(outcome: Outcome, description: String) -> Self {
        let problem = Some(description);
        Self::new(Report {
            outcome,
            problem,
            unanswered_keys: 0,
        })
    }
}

impl<P> Fetched<Infallible, P> {
    /// The batch's error sends every caller to the body.
    pub fn failed(description: String) -> Self {
        Self::with_problem(Outcome::Failed(Cause::Error), description)
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch's error, `{Self}`, cannot be shown to several callers",
    label = "this needs an error that is `Send + Sync + 'static`",
    note = "for a boxed error, write `Box<dyn Error + Send + Sync>`; or remove `on_error` to fall back to the body"
)]
pub trait SharedError {
    type Checked;

    /// The batch's error goes to every caller's `on_error`.
    fn reject<P>(description: String, error: Self) -> Fetched<Self::Checked, P>;
}

#[diagnostic::do_not_recommend]
impl<E: Send + Sync + 'static> SharedError for E {
    type Checked = Arc<E>;

    fn reject<P>(description: String, error: E) -> Fetched<Arc<E>, P> {
        Fetched::with_problem(Outcome::Rejected(Arc::new(error)), description)
    }
}

#[diagnostic::do_not_recommend]
impl<E> SharedError for E
where
    Decoy<E>: Unmet,
{
    type Checked = Infallible;

    fn reject<P>(description: String, _: E) -> Fetched<Infallible, P> {
        Fetched::failed(description)
    }
}

/// What a caller gets from a rejected batch. Without `on_error` there is no such thing.
pub trait Rejection {
    fn unerase(error: Arc<Erased>) -> Self;
}

impl<E: Send + Sync + 'static> Rejection for Arc<E> {
    fn unerase(error: Arc<Erased>) -> Self {
        error.downcast().expect(ONE_TYPE)
    }
}

impl Rejection for Infallible {
    fn unerase(_: Arc<Erased>) -> Self {
        unreachable!("only `on_error` rejects a batch")
    }
}
