//! One call: it joins a batch, runs that batch if it is asked to, and collects its answer.

use std::any::Any;
use std::future::Future;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::batch::Batch;
use super::fallback::{self, BodyRun, Fallback};
use super::keys::{KeyHash, NewKey};
use super::reentry::{self, InsideBatch};
use super::runtime::{self, Runtime};
use super::state::{Arrival, Effects, Step, Ticket};
use super::{Cause, Erased, Function, Outcome, Slot};
use crate::part::{Compared, Part};
use crate::request::{self, CacheMiss, Lookup};

/// The caller's way to call the batch function, with its own `self` and arguments.
pub(crate) trait Fetch {
    fn start(&mut self, keys: Sent);
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Report>;
    /// Drops the batch future, if there is one.
    fn stop(&mut self);
}

/// The keys for one call of the batch function.
pub(crate) struct Sent {
    batch: Arc<Batch>,
    /// `None` if every key of the batch is still wanted.
    pub(crate) subset: Option<Box<[Slot]>>,
}

impl Sent {
    /// All keys of the batch, wanted or not, as a `Vec<K>`.
    #[inline]
    pub(crate) fn list(&self) -> &Erased {
        self.batch.sealed_keys().list()
    }

    pub(crate) fn find<Q: Hash + ?Sized>(
        &self,
        key: &Q,
        is_at: &dyn Fn(Slot) -> bool,
    ) -> Option<Slot> {
        self.find_hashed(self.batch.group.function.hash(key), is_at)
    }

    fn find_hashed(&self, hash: KeyHash, is_at: &dyn Fn(Slot) -> bool) -> Option<Slot> {
        self.batch.sealed_keys().find(hash, is_at)
    }
}

/// How a call of the batch function ended.
pub struct Report {
    pub(crate) outcome: Outcome,
    /// What to log.
    pub(crate) problem: Option<String>,
}

impl Report {
    fn panicked(payload: &(dyn Any + Send)) -> Self {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied());
        Self {
            outcome: Outcome::Failed(Cause::Panic),
            problem: Some(format!("panicked: {}", message.unwrap_or("(no message)"))),
        }
    }
}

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
        let mut call = Self {
            stage: Stage::Direct,
            cache_miss: None,
        };
        if let Some(runtime) = call.prepare(function, scope, &Compared(&key)) {
            let hash = function.hash(&key);
            let caller = Caller::join(function, &runtime, scope, hash, &mut Some(key), waker);
            call.stage = Stage::Batched(caller);
        }
        call
    }

    /// The runtime to batch on, or `None` if the call needs no batch.
    fn prepare(
        &mut self,
        function: &'static Function,
        scope: &[&dyn Part],
        key: &dyn Part,
    ) -> Option<Runtime> {
        if !function.settings.is_enabled() || reentry::is_inside_batch_of(function) {
            return None;
        }
        // A batch serves many requests, so it must not read its runner's cache.
        if function.options.request_cache && !reentry::is_inside_a_batch() {
            match request::look_up(function, scope, key) {
                Some(Lookup::Hit(value)) => {
                    self.stage = Stage::Cached(value);
                    return None;
                }
                Some(Lookup::Miss(miss)) => self.cache_miss = Some(miss),
                None => {}
            }
        }
        Runtime::current()
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> Poll<Turn<'_>> {
        if let Stage::Batched(caller) = &mut self.stage
            && let Outcome::Failed(cause) = *ready!(caller.poll(cx, fetch))
        {
            self.fall_back(cause);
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

    /// The batch has ended with nothing for this caller.
    pub(crate) fn fall_back(&mut self, cause: Cause) {
        if let Stage::Batched(Caller { ticket, .. }) = &self.stage {
            ticket.batch.group.function.telemetry.fell_back(cause);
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

/// A call's membership of a batch. Dropping it leaves the batch, and passes on its duties.
pub(super) struct Caller {
    pub(super) ticket: Ticket,
    /// Decided while joining, so that the first poll takes no lock.
    arrival: Arrival,
}

impl Caller {
    pub(super) fn join(
        function: &'static Function,
        runtime: &Runtime,
        scope: &[&dyn Part],
        hash: KeyHash,
        key: &mut dyn NewKey,
        waker: Waker,
    ) -> Self {
        loop {
            let group = function.groups.find_or_insert(function, runtime, scope);
            let mut effects = Effects::new();
            let mut queue = group.queue.lock();
            if queue.is_retired() {
                drop(queue);
                function.groups.remove(&group);
                continue;
            }
            let (ticket, arrival) = queue.join(&group, hash, key, waker, &mut effects);
            drop(queue);
            // Built first, so that the batch is left should anything below panic.
            let caller = Self { ticket, arrival };
            group.carry_out(effects);
            caller.ticket.batch.span.link_caller(function.name());
            return caller;
        }
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.ticket.batch.ending.get().map(|ending| &ending.outcome)
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> Poll<&Outcome> {
        let mut arrival = std::mem::replace(&mut self.arrival, Arrival::Poll);
        let batch = &self.ticket.batch;
        let mut permit = None;
        loop {
            // Even if the batch has ended since the join, its wake is on the way.
            let step = match std::mem::replace(&mut arrival, Arrival::Poll) {
                Arrival::Wait => return Poll::Pending,
                Arrival::Yield => Step::Yield,
                Arrival::Poll if batch.ending.get().is_some() => Step::Collect,
                Arrival::Poll => batch.group.poll(&self.ticket, cx.waker(), permit.take()),
            };
            if !matches!(step, Step::Resume) {
                // Any batch future here has been taken over or has timed out.
                fetch.stop();
            }
            match step {
                Step::Wait => return Poll::Pending,
                Step::Yield => {
                    runtime::yield_to_scheduler(cx);
                    return Poll::Pending;
                }
                Step::NeedSlot(limit) => match batch.try_take_slot(limit) {
                    Some(slot) => permit = Some(slot),
                    None => return Poll::Pending,
                },
                Step::Start(subset) => {
                    let batch = Arc::clone(batch);
                    ready!(self.run(fetch, Some(Sent { batch, subset })));
                }
                Step::Resume => ready!(self.run(fetch, None)),
                Step::Collect => return Poll::Ready(self.outcome().expect("the batch has ended")),
            }
        }
    }

    fn run(&self, fetch: &mut dyn Fetch, start: Option<Sent>) -> Poll<()> {
        let batch = &self.ticket.batch;
        let function = batch.group.function;
        let span = batch.span.get(function.name());
        let _in_span = span.enter();
        let waker = batch.runner_waker();
        let polled = catch_unwind(AssertUnwindSafe(|| {
            let _inside = InsideBatch::of(function);
            if let Some(keys) = start {
                fetch.start(keys);
            }
            fetch.poll(&mut Context::from_waker(&waker))
        }));
        let Report { outcome, problem } = match polled {
            Ok(Poll::Ready(report)) => report,
            Ok(Poll::Pending) => {
                batch.group.suspend(batch);
                return Poll::Pending;
            }
            Err(payload) => Report::panicked(&*payload),
        };
        // A batch that ended first has been logged as a time-out.
        if batch.group.complete(batch, outcome)
            && let Some(problem) = problem
        {
            function.telemetry.log_problem(&span, &problem);
        }
        Poll::Ready(())
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if self.outcome().is_none() {
            self.ticket.batch.group.leave(&self.ticket);
        }
    }
}
