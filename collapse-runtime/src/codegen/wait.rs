//! The future that an annotated function awaits before it decides whether to run its body.

use std::any::Any;
use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::body::Body;
use super::fetch::{Fetches, InCaller, InTask, SendableFetch};
use super::key_errors::PerKey;
use super::keys::Keys;
use super::output::Rejection;
use super::shape::{Carries, Shape};
use super::table::{Answer, Table, copier};
use crate::erased::{ONE_TYPE, Part};
use crate::observe::Cause;
use crate::read::{self, Fetch, Function, Turn};

/// Never pends. With the waker in hand a call joins its batch in one synchronous step, so its
/// future need not store the key or the scope.
pub struct CurrentWaker;

impl Future for CurrentWaker {
    type Output = Waker;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Waker> {
        Poll::Ready(cx.waker().clone())
    }
}

/// A call that has joined its batch, and must be awaited at once.
pub struct Call<K>(read::Call, PhantomData<fn() -> K>);

/// A method of the key, so that a mistake in the key hides the errors that follow from it.
pub trait Join: Hash + Eq + Clone + Send + Sync + 'static {
    fn collapser_join(
        self,
        function: &'static Function,
        scope: &[&dyn Part],
        weight: usize,
        waker: Waker,
    ) -> Call<Self> {
        Call(
            read::Call::new(function, scope, self, weight, waker),
            PhantomData,
        )
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Join for K {}

impl<K> Call<K> {
    /// `fetch` calls the batch function, should this caller be the one to run it.
    pub fn wait<R, V, F, Fut>(
        self,
        _: Shape<R, V>,
        fetch: F,
    ) -> Wait<R, V, InCaller<K, F, Fut>, Fut>
    where
        F: Fn(Keys<K>) -> Fut,
    {
        Wait {
            _batch: PhantomData,
            fetch: InCaller::new(fetch),
            call: self.0,
            shape: PhantomData,
        }
    }

    /// `fetch` makes the future for the batch's task, should this caller be the one to start it.
    pub fn wait_for_spawned<R, V, F, E, P>(
        self,
        _: Shape<R, V>,
        fetch: F,
    ) -> Wait<R, V, InTask<K, F, E, P>>
    where
        F: Fn(Keys<K>) -> SendableFetch<E, P>,
    {
        Wait {
            _batch: PhantomData,
            fetch: InTask::new(fetch),
            call: self.0,
            shape: PhantomData,
        }
    }
}

pub enum Step<R, V, E> {
    Answer(R),
    /// For `on_error`.
    Error(E),
    /// For `on_missing = || ..`.
    Missing,
    /// For `on_timeout`.
    TimedOut,
    RunBody(Body<R, V>),
}

pub struct Wait<R, V, F, Fut = ()> {
    /// The first field, as a short path to the batch function's type: see `depth.rs`.
    _batch: PhantomData<Fut>,
    /// Dropped first, so that a successor finds the batch's connection free.
    fetch: F,
    call: read::Call,
    shape: PhantomData<Shape<R, V>>,
}

impl<R, V, F, Fut> Unpin for Wait<R, V, F, Fut> {}

impl<R, V, F, Fut> Future for Wait<R, V, F, Fut>
where
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
    F: Fetch + Fetches<Rejection: Rejection, PerKey: PerKey<R>>,
{
    type Output = Step<R, V, F::Rejection>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { call, fetch, .. } = self.get_mut();
        poll_call::<R, V, F::Rejection, F::PerKey>(call, fetch, cx)
    }
}

/// Apart from [`Wait`], so that functions with the same return type share one copy.
fn poll_call<R: Carries<V>, V: Clone + Send + Sync + 'static, E: Rejection, P: PerKey<R>>(
    call: &mut read::Call,
    fetch: &mut dyn Fetch,
    cx: &mut Context<'_>,
) -> Poll<Step<R, V, E>> {
    let found = loop {
        let shared;
        let (table, index): (&dyn Any, _) = match ready!(call.poll(cx, fetch)) {
            Turn::Answered(table, index) => (table, index),
            Turn::Shared(table) => {
                shared = table;
                (&*shared, 0)
            }
            Turn::Rejected(error) => return Poll::Ready(Step::Error(E::unerase(error))),
            Turn::TimedOut => return Poll::Ready(Step::TimedOut),
            Turn::RunBody(run) => return Poll::Ready(Step::RunBody(Body(run, Shape(PhantomData)))),
        };
        let Some(Table::<V> { directory, values }) = table.downcast_ref() else {
            unreachable!("{ONE_TYPE}")
        };
        match directory.get(index) {
            Answer::At(position) => break Some(values.as_slice()[position as usize].clone()),
            Answer::Nothing => break None,
            Answer::Error(position) => match P::take(&*directory.errors[position as usize]) {
                Some(error) => return Poll::Ready(Step::Answer(error)),
                None => call.fall_back(Cause::Error),
            },
            Answer::MissingError => return Poll::Ready(Step::Missing),
            Answer::FallBack(cause) => call.fall_back(cause),
            Answer::NotSent => call.fall_back(Cause::Missing),
        }
    };
    call.remember(&copier(&found.as_ref()));
    Poll::Ready(Step::Answer(R::from_found(found)))
}
