//! One call of the batch function, driven by a caller or by a task of its own.

use std::future::poll_fn;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::batch::{Outcome, Sealed};
use super::keys::KeyHash;
use super::machine::{AttemptId, CallerId, KeyIndex, Step};
use super::partition::{Batch, Function};
use crate::erased::Erased;
use crate::observe::Cause;
use crate::rt::reentry::{FunctionId, Inside};
use crate::rt::{self, TaskId, unwind};

/// A caller's way to call the batch function, with its own `self` and arguments.
pub(crate) trait Fetch {
    /// Under `spawn`, gives the batch future away. Otherwise keeps it, for `poll`.
    fn start(&mut self, keys: Sent) -> Option<Spawned>;
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Report>;
    /// Drops the batch future, if there is one.
    fn stop(&mut self);
}

pub(crate) type Spawned = Pin<Box<dyn Future<Output = Report> + Send>>;

/// The keys for one call of the batch function.
pub(crate) struct Sent {
    pub(crate) function: &'static Function,
    sealed: Arc<Sealed>,
    /// `None` if every key of the batch is still wanted.
    pub(crate) subset: Option<Box<[KeyIndex]>>,
}

impl Sent {
    /// All keys of the batch, wanted or not, as a `Vec<K>`.
    #[inline]
    pub(crate) fn list(&self) -> &Erased {
        self.sealed.keys.list()
    }

    pub(crate) fn find<Q: Hash + ?Sized>(
        &self,
        key: &Q,
        is_at: impl Fn(KeyIndex) -> bool,
    ) -> Option<KeyIndex> {
        let hash = KeyHash::of(key, &self.function.hasher);
        self.sealed.keys.find(hash, is_at)
    }
}

/// How a call of the batch function ended.
pub struct Report {
    pub(crate) outcome: Outcome,
    /// What to log.
    pub(crate) problem: Option<String>,
    /// If it was answered: how many of the keys that were sent are left to the body.
    pub(crate) unanswered_keys: usize,
}

/// Calls the batch function in `runner`'s task. Gives the runner's next step, if it is known.
pub(super) fn start(
    batch: &Arc<Batch>,
    runner: CallerId,
    attempt: AttemptId,
    subset: Option<Box<[KeyIndex]>>,
    fetch: &mut dyn Fetch,
) -> Option<Step> {
    let (function, sealed) = (batch.partition.function, Arc::clone(batch.sealed()));
    let keys = subset.as_ref().map_or(sealed.keys.len(), |it| it.len());
    function.size_hint.give(keys);
    if keys == 1 {
        batch.link().monitor.count_lone_batch();
    }
    let sent = Sent {
        function,
        sealed,
        subset,
    };
    let mut spawned = None;
    let polled = guarded(batch, || {
        spawned = fetch.start(sent);
        match spawned {
            Some(_) => Poll::Pending,
            None => fetch.poll(&mut Context::from_waker(&batch.runner_waker())),
        }
    });
    match spawned {
        Some(future) => {
            spawn(batch, attempt, future);
            None
        }
        None => follow_up(batch, runner, attempt, polled, fetch),
    }
}

/// Polls the batch future that `runner` started. Gives its next step, if that is known.
pub(super) fn resume(
    batch: &Arc<Batch>,
    runner: CallerId,
    attempt: AttemptId,
    fetch: &mut dyn Fetch,
) -> Option<Step> {
    let polled = guarded(batch, || {
        fetch.poll(&mut Context::from_waker(&batch.runner_waker()))
    });
    follow_up(batch, runner, attempt, polled, fetch)
}

fn follow_up(
    batch: &Batch,
    runner: CallerId,
    attempt: AttemptId,
    polled: Poll<Report>,
    fetch: &mut dyn Fetch,
) -> Option<Step> {
    let Poll::Ready(report) = polled else {
        return Some(batch.pause(runner, attempt));
    };
    finish(batch, attempt, Some(runner), report);
    fetch.stop();
    None
}

fn spawn(batch: &Arc<Batch>, attempt: AttemptId, mut future: Spawned) {
    let owned = Arc::clone(batch);
    let task = batch.link().runtime.spawn(poll_fn(move |cx| {
        let report = ready!(guarded(&owned, || future.as_mut().poll(cx)));
        finish(&owned, attempt, None, report);
        Poll::Ready(())
    }));
    batch.detach(attempt, task);
}

/// Runs the user's batch code: in the batch's span, marked as inside it, and with a panic caught.
fn guarded(batch: &Batch, poll: impl FnOnce() -> Poll<Report>) -> Poll<Report> {
    let function = batch.partition.function;
    let inside = Inside::Batch(FunctionId::of(function));
    let poll = || unwind::catch(|| batch.span.in_scope(function.name(), || inside.during(poll)));
    let polled = match batch.only_task() {
        Some(_) => TaskId::current().during(function.settings.max_wait(), poll),
        None => poll(),
    };
    polled.unwrap_or_else(|message| {
        Poll::Ready(Report {
            outcome: Outcome::Failed(Cause::Panic),
            problem: Some(format!("panicked: {message}")),
            unanswered_keys: 0,
        })
    })
}

fn finish(batch: &Batch, attempt: AttemptId, runner: Option<CallerId>, report: Report) {
    let telemetry = &batch.partition.function.telemetry;
    #[cfg(feature = "testing")]
    if let Some(problem) = &report.problem {
        crate::observe::watch::note_failure(telemetry.name(), problem);
    }
    // Taken first, because the span closes with the batch.
    let problem = report
        .problem
        .map(|problem| (problem, batch.span.get(telemetry.name())));
    // Before any caller can join again.
    if let Outcome::Refused(pause, _) = report.outcome {
        let link = batch.link();
        link.monitor.pause(link.scope, pause, rt::now());
    }
    let was_awaited = batch.finish(attempt, runner, report.outcome, report.unanswered_keys);
    if let Some((problem, span)) = problem.filter(|_| was_awaited) {
        telemetry.log_failed_batch(span.as_deref(), &problem, rt::now());
    }
}
