//! One call, from its start until it has an answer or must run the body.

use std::future::Future;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::caller::Caller;
use super::fallback::{self, BodyRun, Fallback};
use super::{Cause, Erased, Fetch, Function, Outcome, Slot};
use crate::erased::{Compared, Part};
use crate::request::{self, CacheMiss, Lookup};
use crate::rt::reentry::{self, FunctionId};
use crate::rt::{Runtime, RuntimeId};

/// What a call has come to.
pub(crate) enum Turn<'a> {
    /// The batch's answers, and this caller's slot among them.
    Answered(&'a Erased, Slot),
    /// A value from another caller's run of the body, or from the request cache.
    Shared(Arc<Erased>),
    Rejected(Arc<Erased>),
    RunBody(BodyRun),
}

pub(crate) struct Call {
    stage: Stage,
    cache_miss: Option<Box<CacheMiss>>,
}

enum Stage {
    /// Collapsing is off, or impossible here.
    Direct,
    Cached(Arc<Erased>),
    Batched(Caller),
    FallingBack(Pin<Box<dyn Future<Output = Fallback> + Send + Sync>>),
}

impl Call {
    /// `waker` must be that of the poll in which this call is first polled.
    pub(crate) fn new<K>(
        function: &'static Function,
        scope: &[&dyn Part],
        key: K,
        waker: Waker,
    ) -> Self
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        let mut cache_miss = None;
        let route = Route::of(function, scope, &Compared(&key), &mut cache_miss);
        let (stage, key) = match route {
            Route::Direct => (Stage::Direct, Some(key)),
            Route::Cached(value) => (Stage::Cached(value), Some(key)),
            Route::Batch(runtime) => {
                let (hash, mut key) = (function.hash(&key), Some(key));
                let caller = Caller::join(function, runtime, scope, hash, &mut key, waker);
                (Stage::Batched(caller), key)
            }
        };
        // Not left to the return: Rust leaks a return value if a local's `Drop` panics.
        drop(key);
        Self { stage, cache_miss }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> Poll<Turn<'_>> {
        if let Stage::Batched(caller) = &mut self.stage
            && let Outcome::Failed(_) = ready!(caller.poll(cx, fetch))
        {
            self.stage = Stage::FallingBack(Box::pin(fallback::fall_back(&caller.ticket)));
        }
        Poll::Ready(match &mut self.stage {
            Stage::Direct => Turn::RunBody(BodyRun::default().caching(self.cache_miss.take())),
            Stage::Cached(value) => Turn::Shared(Arc::clone(value)),
            Stage::Batched(caller) => match caller.outcome() {
                Some(Outcome::Answered(answers)) => Turn::Answered(&**answers, caller.ticket.slot),
                Some(Outcome::Rejected(error)) => Turn::Rejected(Arc::clone(error)),
                _ => unreachable!("a batch that has a caller is answered, rejected or failed"),
            },
            Stage::FallingBack(fallback) => match ready!(fallback.as_mut().poll(cx)) {
                Fallback::Shared(value) => Turn::Shared(value),
                Fallback::RunBody(run) => Turn::RunBody(run.caching(self.cache_miss.take())),
            },
        })
    }

    /// The batch succeeded, but has nothing for this caller. A failed batch counts its own callers.
    pub(crate) fn fall_back(&mut self, cause: Cause) {
        if let Stage::Batched(Caller { ticket, .. }) = &self.stage {
            ticket
                .batch
                .group
                .function
                .telemetry
                .count_fallbacks(cause, 1);
            self.stage = Stage::FallingBack(Box::pin(fallback::fall_back(ticket)));
        }
    }

    /// Copies the answer only if the request cache wants it.
    #[inline]
    pub(crate) fn remember(&mut self, copy: &dyn Fn() -> Arc<Erased>) {
        if let Some(cache_miss) = self.cache_miss.take() {
            cache_miss.fill(copy());
        }
    }
}

/// Where a new call gets its answer.
enum Route {
    Direct,
    Cached(Arc<Erased>),
    Batch(RuntimeId),
}

impl Route {
    fn of(
        function: &'static Function,
        scope: &[&dyn Part],
        key: &dyn Part,
        cache_miss: &mut Option<Box<CacheMiss>>,
    ) -> Self {
        if !function.settings.is_enabled() || reentry::is_inside_batch_of(FunctionId::of(function))
        {
            return Self::Direct;
        }
        // A batch serves many requests, so it must not read its runner's cache.
        if function.options.request_cache && !reentry::is_inside_a_batch() {
            match request::look_up(&function.telemetry, &function.hasher, scope, key) {
                Some(Lookup::Hit(value)) => return Self::Cached(value),
                Some(Lookup::Miss(miss)) => *cache_miss = Some(miss),
                None => {}
            }
        }
        Runtime::current().map_or(Self::Direct, |runtime| Self::Batch(runtime.id()))
    }
}
