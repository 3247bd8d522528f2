//! The future that an annotated function awaits before it decides whether to run its body.

use std::any::Any;
use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::body::Body;
use super::key_errors::PerKey;
use super::keys::Keys;
use super::output::{Fetched, Rejection};
use super::shape::{Carries, Shape};
use super::table::{Answer, Table, copier};
use crate::erased::{ONE_TYPE, Part};
use crate::observe::Cause;
use crate::read::{self, Fetch, Function, Report, Sent, Spawned, Turn};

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
        waker: Waker,
    ) -> Call<Self> {
        Call(
            read::Call::new(function, scope, self, 0, waker),
            PhantomData,
        )
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Join for K {}

impl<K> Call<K> {
    /// `fetch` calls the batch function, should this caller be the one to run it.
    pub fn wait<R, V, F, Fut>(self, shape: Shape<R, V>, fetch: F) -> Wait<K, R, V, F, Fut>
    where
        F: Fn(Keys<K>) -> Fut,
    {
        let fetcher = Fetcher {
            fetch,
            running: None,
            key: PhantomData,
        };
        Wait {
            _batch: PhantomData,
            fetcher,
            call: self.0,
            _shape: shape,
        }
    }
}

pub enum Step<R, V, E> {
    Answer(R),
    /// For `on_error`.
    Error(E),
    /// For `on_missing = || ..`.
    Missing,
    RunBody(Body<R, V>),
}

pub struct Wait<K, R, V, F, Fut> {
    /// The first field, as a short path to the batch function's type: see `depth.rs`.
    _batch: PhantomData<Fut>,
    /// Dropped first, so that a successor finds the batch's connection free.
    fetcher: Fetcher<K, F, Fut>,
    call: read::Call,
    _shape: Shape<R, V>,
}

impl<K, R, V, F, Fut> Unpin for Wait<K, R, V, F, Fut> {}

impl<K, R, V, E, P, F, Fut> Future for Wait<K, R, V, F, Fut>
where
    K: Clone + 'static,
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
    E: Rejection,
    P: PerKey<R>,
    F: Fn(Keys<K>) -> Fut,
    Fut: Future<Output = Fetched<E, P>>,
{
    type Output = Step<R, V, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { call, fetcher, .. } = self.get_mut();
        poll_call::<R, V, E, P>(call, fetcher, cx)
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
        let (table, slot): (&dyn Any, _) = match ready!(call.poll(cx, fetch)) {
            Turn::Answered(table, slot) => (table, slot),
            Turn::Shared(table) => {
                shared = table;
                (&*shared, 0)
            }
            Turn::Rejected(error) => return Poll::Ready(Step::Error(E::unerase(error))),
            Turn::TimedOut => unreachable!("only `on_timeout` asks for this"),
            Turn::RunBody(run) => return Poll::Ready(Step::RunBody(Body(run, Shape(PhantomData)))),
        };
        let Some(Table::<V> { index, values }) = table.downcast_ref() else {
            unreachable!("{ONE_TYPE}")
        };
        match index.get(slot) {
            Answer::At(position) => break Some(values.as_slice()[position as usize].clone()),
            Answer::Nothing => break None,
            Answer::Error(position) => match P::take(&*index.errors[position as usize]) {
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

struct Fetcher<K, F, Fut> {
    fetch: F,
    /// Boxed, so that mere waiters do not pay for its size and the batch may call its function.
    /// Not `dyn`, so that the caller's future is `Send` exactly when this is.
    running: Option<Pin<Box<Fut>>>,
    key: PhantomData<fn() -> K>,
}

impl<K, E, P, F, Fut> Fetch for Fetcher<K, F, Fut>
where
    K: Clone + 'static,
    F: Fn(Keys<K>) -> Fut,
    Fut: Future<Output = Fetched<E, P>>,
{
    fn start(&mut self, keys: Sent) -> Option<Spawned> {
        self.running = Some(Box::pin((self.fetch)(Keys::new(keys))));
        None
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Report> {
        let Some(running) = &mut self.running else {
            unreachable!("the batch was started")
        };
        Poll::Ready(ready!(running.as_mut().poll(cx)).0)
    }

    fn stop(&mut self) {
        self.running = None;
    }
}
