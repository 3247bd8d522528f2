//! The request that a future is in.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::{fmt, iter, mem};

use pin_project_lite::pin_project;
use tokio::task::futures::TaskLocalFuture;

use super::cache::Cache;
use crate::rt::Mutex;
use crate::scope::Scope;

tokio::task_local! {
    pub(super) static CURRENT: Option<Arc<Request>>;
}

pub(super) struct Request {
    pub(super) id: Scope,
    pub(super) cache: Mutex<Cache>,
    /// The scopes that this one was opened in, at any depth, which a write must clear too. Weak, and
    /// only those alive at the time, or a job that spawns its successor would keep all its ancestors.
    pub(super) outer: Vec<Weak<Request>>,
}

impl Request {
    pub(super) fn new() -> Arc<Self> {
        let outer = Self::current().map_or_else(Vec::new, |parent| {
            let alive = parent.outer.iter().filter(|it| it.strong_count() > 0);
            alive.cloned().chain([Arc::downgrade(&parent)]).collect()
        });
        Arc::new(Self {
            id: Scope::new(),
            cache: Mutex::default(),
            outer,
        })
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Clone::clone).ok().flatten()
    }

    /// This request, and those that it was opened in.
    pub(super) fn and_outer(self: &Arc<Self>) -> impl Iterator<Item = Arc<Self>> {
        iter::once(Arc::clone(self)).chain(self.outer.iter().filter_map(Weak::upgrade))
    }

    pub(super) fn clear_cache(&self) {
        let mut cache = self.cache.lock();
        cache.answers = 0;
        let entries = mem::take(&mut cache.entries);
        drop(cache);
        drop(entries);
    }

    pub(super) fn hits(&self) -> u64 {
        self.cache.lock().hits.iter().map(|(_, hits)| hits).sum()
    }
}

pin_project! {
    /// The future that [`request_scope`](super::request_scope) and [`carry`](super::carry) return.
    #[must_use = "futures do nothing unless you `.await` or poll them"]
    pub struct InRequest<F> {
        #[pin]
        future: TaskLocalFuture<Option<Arc<Request>>, F>,
    }
}

impl<F: Future> InRequest<F> {
    pub(super) fn new(request: Option<Arc<Request>>, future: F) -> Self {
        let future = CURRENT.scope(request, future);
        Self { future }
    }
}

impl<F: Future> Future for InRequest<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<F> fmt::Debug for InRequest<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InRequest").finish_non_exhaustive()
    }
}
