//! The future that an annotated function awaits before it decides whether to run its body.

use std::future::Future;
use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::answers::Table;
use super::keys::Keys;
use super::output::Fetched;
use super::shape::Shape;
use crate::collapser::{self, BodyRun, Fetch, Function, ONE_TYPE, Report, Sent, Turn, unerase};
use crate::part::Part;

/// Never pends. With the waker in hand a call joins its batch in one synchronous step, so its
/// future need not store the key or the scope.
pub fn current_waker() -> CurrentWaker {
    CurrentWaker
}

pub struct CurrentWaker;

impl Future for CurrentWaker {
    type Output = Waker;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Waker> {
        Poll::Ready(cx.waker().clone())
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shared between callers",
    label = "callers of one key each get a clone, so it must be `Clone + Send + Sync + 'static`",
    note = "add `#[derive(Clone)]` to the type, or return it in an `Arc`"
)]
pub trait Value: Clone + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Value for T {}

/// A call that has joined its batch, and must be awaited at once.
pub struct Call<K>(collapser::Call, PhantomData<fn() -> K>);

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Call<K> {
    pub fn join(function: &'static Function, scope: &[&dyn Part], key: K, waker: Waker) -> Self {
        Self(
            collapser::Call::new(function, scope, key, waker),
            PhantomData,
        )
    }

    /// `fetch` calls the batch function, should this caller be the one to run it.
    pub fn wait<S, E, F, Fut>(self, _: S, fetch: F) -> Wait<K, S::Success, F, Fut>
    where
        S: Shape,
        F: Fn(Keys<K>) -> Fut,
        Fut: Future<Output = Fetched<E>>,
    {
        Wait {
            fetcher: Fetcher {
                fetch,
                running: None,
                key: PhantomData,
            },
            call: self.0,
            success: PhantomData,
        }
    }
}

pub enum Step<T, E> {
    Answer(T),
    /// For `on_error`.
    Error(Arc<E>),
    RunBody(Body),
}

pub struct Body(BodyRun);

impl Body {
    pub fn finish<S: Shape<Success: Value>>(self, _: S, output: S::Output) -> S::Output {
        if let Some(success) = S::success(&output) {
            self.0.succeed(&|| Arc::new(success.clone()));
        }
        output
    }
}

pub struct Wait<K, T, F, Fut> {
    /// Dropped first, so that a successor finds the batch's connection free.
    fetcher: Fetcher<K, F, Fut>,
    call: collapser::Call,
    success: PhantomData<fn() -> T>,
}

impl<K, T, F, Fut> Unpin for Wait<K, T, F, Fut> {}

impl<K, T, E, F, Fut> Future for Wait<K, T, F, Fut>
where
    K: Clone + 'static,
    T: Value,
    E: Send + Sync + 'static,
    F: Fn(Keys<K>) -> Fut,
    Fut: Future<Output = Fetched<E>>,
{
    type Output = Step<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Step<T, E>> {
        let Self { call, fetcher, .. } = self.get_mut();
        poll_call(call, fetcher, cx)
    }
}

/// Apart from [`Wait`], so that functions with the same value type share one copy.
fn poll_call<T: Value, E: Send + Sync + 'static>(
    call: &mut collapser::Call,
    fetch: &mut dyn Fetch,
    cx: &mut Context<'_>,
) -> Poll<Step<T, E>> {
    let answer: T = loop {
        match ready!(call.poll(cx, fetch)) {
            Turn::Answered(table, slot) => match unerase::<Table<T>>(table).get(slot) {
                Ok(answer) => break answer.clone(),
                Err(cause) => call.fall_back(cause),
            },
            Turn::Shared(answer) => break unerase::<T>(&*answer).clone(),
            Turn::Rejected(error) => {
                return Poll::Ready(Step::Error(error.downcast().expect(ONE_TYPE)));
            }
            Turn::RunBody(run) => return Poll::Ready(Step::RunBody(Body(run))),
        }
    };
    call.remember(&|| Arc::new(answer.clone()));
    Poll::Ready(Step::Answer(answer))
}

struct Fetcher<K, F, Fut> {
    fetch: F,
    /// Boxed, so that mere waiters do not pay for its size and the batch may call its function.
    /// Not `dyn`, so that the caller's future is `Send` exactly when this is.
    running: Option<Pin<Box<Fut>>>,
    key: PhantomData<fn() -> K>,
}

impl<K, E, F, Fut> Fetch for Fetcher<K, F, Fut>
where
    K: Clone + 'static,
    F: Fn(Keys<K>) -> Fut,
    Fut: Future<Output = Fetched<E>>,
{
    fn start(&mut self, keys: Sent) {
        self.running = Some(Box::pin((self.fetch)(Keys::new(keys))));
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Report> {
        let running = self.running.as_mut().expect("the batch was started");
        Poll::Ready(ready!(running.as_mut().poll(cx)).0)
    }

    fn stop(&mut self) {
        self.running = None;
    }
}
