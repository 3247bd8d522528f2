//! What the batch function returned: rows, bare or in a `Result`.

use std::any::type_name;
use std::convert::Infallible;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::sync::Arc;

use crate::collapser::{Cause, Outcome, Report};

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

/// A [`Report`] that carries the type of the error, if any, that `on_error` will be given.
pub struct Fetched<E>(pub(super) Report, PhantomData<fn() -> E>);

impl<E> Fetched<E> {
    pub(super) fn new(outcome: Outcome, problem: Option<String>) -> Self {
        Self(Report { outcome, problem }, PhantomData)
    }

    /// The batch's error goes to every caller's `on_error`.
    pub fn rejected(description: String, error: E) -> Self
    where
        E: Send + Sync + 'static,
    {
        Self::new(Outcome::Rejected(Arc::new(error)), Some(description))
    }
}

impl Fetched<Infallible> {
    /// The batch's error sends every caller to the body.
    pub fn failed(description: String) -> Self {
        Self::new(Outcome::Failed(Cause::Error), Some(description))
    }
}
