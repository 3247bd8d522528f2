//! The two ways to run a batch: in a caller's task, or under `spawn` in a task of its own.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::keys::Keys;
use super::output::Fetched;
use crate::read::{Fetch, Report, Sent, Spawned};

/// The parameters of the [`Fetched`] that a way to run the batch gives.
pub trait Fetches {
    type Rejection;
    type PerKey;
}

pub struct InCaller<K, F, Fut> {
    fetch: F,
    /// Boxed, so that mere waiters do not pay for its size and the batch may call its function.
    /// Not `dyn`, so that the caller's future is `Send` exactly when this is.
    running: Option<Pin<Box<Fut>>>,
    key: PhantomData<fn() -> K>,
}

impl<K, F, Fut> InCaller<K, F, Fut> {
    pub(super) fn new(fetch: F) -> Self {
        Self {
            fetch,
            running: None,
            key: PhantomData,
        }
    }
}

impl<K, E, P, F, Fut: Future<Output = Fetched<E, P>>> Fetches for InCaller<K, F, Fut> {
    type Rejection = E;
    type PerKey = P;
}

impl<K, E, P, F, Fut> Fetch for InCaller<K, F, Fut>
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

/// Generated code casts to this, so that the compiler itself points at whatever is not `Send`.
pub type SendableFetch<E, P> = Pin<Box<dyn Future<Output = Fetched<E, P>> + Send>>;

pub struct InTask<K, F, E, P> {
    fetch: F,
    types: PhantomData<fn(K) -> (E, P)>,
}

impl<K, F, E, P> InTask<K, F, E, P> {
    pub(super) fn new(fetch: F) -> Self {
        let types = PhantomData;
        Self { fetch, types }
    }
}

impl<K, F, E, P> Fetches for InTask<K, F, E, P> {
    type Rejection = E;
    type PerKey = P;
}

impl<K: Clone + 'static, F, E: 'static, P: 'static> Fetch for InTask<K, F, E, P>
where
    F: Fn(Keys<K>) -> SendableFetch<E, P>,
{
    fn start(&mut self, keys: Sent) -> Option<Spawned> {
        Some(Box::pin(report_of((self.fetch)(Keys::new(keys)))))
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<Report> {
        unreachable!("the batch future was given away")
    }

    fn stop(&mut self) {}
}

async fn report_of<E, P>(fetch: SendableFetch<E, P>) -> Report {
    fetch.await.0
}
