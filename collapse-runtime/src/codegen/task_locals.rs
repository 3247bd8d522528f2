//! `task_locals(same(..))`: comparing the callers' values, and giving one to a batch's own task.

use std::hash::Hash;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::LocalKey;
use tokio::task::futures::TaskLocalFuture;

use super::decoy::{Decoy, Unmet};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared, so calls cannot be grouped by this task-local",
    label = "calls share a batch only if this is equal",
    note = "add `#[derive(Clone, PartialEq, Eq, Hash)]` to the type",
    note = "or compare a part of it: `same(REQUEST, |request| request.tenant)`",
    note = "for a transaction, write `ignore(TX)`, and `when = TX.try_with(|_| ()).is_err()` so that its calls run the body"
)]
pub trait SameValue {
    /// A tuple of one: the value, owned.
    type Checked;

    fn copy(&self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T> SameValue for T
where
    T: ToOwned<Owned: Hash + Eq + Clone + Send + Sync + 'static> + ?Sized,
{
    type Checked = (T::Owned,);

    fn copy(&self) -> Self::Checked {
        (self.to_owned(),)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> SameValue for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn copy(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "the batch runs in a task of its own, but `{Self}` is not `Clone + Send + Sync`",
    label = "that task needs its own copy of this task-local",
    note = "add `#[derive(Clone)]` to the type, or keep it in an `Arc`"
)]
pub trait CarriedValue: Sized + 'static {
    /// A tuple of one: the copy.
    type Checked;

    fn capture(key: &'static LocalKey<Self>) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> CarriedValue for T {
    type Checked = (Carried<T>,);

    fn capture(key: &'static LocalKey<T>) -> Self::Checked {
        let value = key.try_get().ok();
        (Carried { key, value },)
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static> CarriedValue for T
where
    Decoy<T>: Unmet,
{
    type Checked = ();

    fn capture(_: &'static LocalKey<T>) {}
}

/// A caller's value of a task-local.
pub struct Carried<T: 'static> {
    key: &'static LocalKey<T>,
    value: Option<T>,
}

impl<T: Clone> Carried<T> {
    /// Makes `batch` see the value, if the caller had one.
    pub fn around<F: Future>(&self, batch: F) -> Seeing<T, F> {
        match self.value.clone() {
            Some(value) => Seeing::Set {
                batch: self.key.scope(value, batch),
            },
            None => Seeing::Unset { batch },
        }
    }
}

pin_project! {
    #[project = SeeingInPlace]
    pub enum Seeing<T: 'static, F> {
        Set { #[pin] batch: TaskLocalFuture<T, F> },
        Unset { #[pin] batch: F },
    }
}

impl<T, F: Future> Future for Seeing<T, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.project() {
            SeeingInPlace::Set { batch } => batch.poll(cx),
            SeeingInPlace::Unset { batch } => batch.poll(cx),
        }
    }
}
