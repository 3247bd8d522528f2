//! The future that an annotated function awaits before it decides whether to run its body.

use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::body::Body;
use super::fetch::{Fetches, InCaller, InTask, SendableFetch};
use super::key_errors::PerKey;
use super::keys::Keys;
use super::output::Rejection;
use super::retry::WaitsForBatch;
use super::shape::{Carries, Shape};
use super::step::{Step, poll_call, poll_step};
use super::verify::Sampler;
use crate::erased::Part;
use crate::read::{self, Fetch, Function};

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
pub struct Call<K> {
    call: read::Call,
    pub function: &'static Function,
    key: PhantomData<fn() -> K>,
}

/// A method of the key, so that a mistake in the key hides the errors that follow from it.
pub trait Join: Hash + Eq + Clone + Send + Sync + 'static {
    fn collapser_join(
        self,
        function: &'static Function,
        scope: &[&dyn Part],
        weight: usize,
        waker: Waker,
    ) -> Call<Self> {
        Call {
            call: read::Call::new(function, scope, self, weight, waker),
            function,
            key: PhantomData,
        }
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
            call: self.call,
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
            call: self.call,
            shape: PhantomData,
        }
    }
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

impl<R, V, F, Fut> Wait<R, V, F, Fut> {
    pub fn verifying(self, sampler: Sampler<V>) -> Verifying<R, V, F, Fut> {
        let wait = self;
        Verifying { wait, sampler }
    }
}

/// A [`Wait`] that sends a sample of calls on to the body, whatever the batch said.
pub struct Verifying<R, V, F, Fut> {
    wait: Wait<R, V, F, Fut>,
    sampler: Sampler<V>,
}

impl<R, V, F, Fut> Future for Verifying<R, V, F, Fut>
where
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
    F: Fetch + Fetches<Rejection: Rejection, PerKey: PerKey<R>>,
{
    type Output = Step<R, V, F::Rejection>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { wait, sampler } = self.get_mut();
        let Wait { call, fetch, .. } = wait;
        let step = ready!(poll_step::<R, V, F::Rejection, F::PerKey>(call, fetch, cx));
        let is_picked = call.was_decided_by_batch() && sampler.is_due();
        if !is_picked || (sampler.needs_a_turn() && !call.takes_spare_turn()) {
            step.remember(call);
            return Poll::Ready(step);
        }
        let check = match &step {
            Step::Answer(answer) => Some(sampler.check_against(answer.as_found())),
            Step::Missing => Some(sampler.check_against(None)),
            // A batch that failed said nothing about this key.
            Step::Error(_) | Step::TimedOut | Step::RunBody(_) => None,
        };
        Poll::Ready(Step::RunBody(Body::new(call.run_body_too(), check)))
    }
}

impl<R, V, F, Fut> WaitsForBatch for Wait<R, V, F, Fut> {
    fn call(&mut self) -> &mut read::Call {
        &mut self.call
    }
}

impl<R, V, F, Fut> WaitsForBatch for Verifying<R, V, F, Fut> {
    fn call(&mut self) -> &mut read::Call {
        &mut self.wait.call
    }
}
