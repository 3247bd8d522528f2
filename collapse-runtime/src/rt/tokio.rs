//! The clock, timers and scheduler of the caller's tokio runtime.

use std::future::{Future, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use tokio::runtime::{EnterGuard, Handle};
use tokio::task::AbortHandle;
use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

pub(crate) use super::blocked::Lookout;
pub(crate) use super::busy::TaskId;
use super::census::Census;
use super::scheduler::{defer, is_task_waker};
pub(crate) use tokio::runtime::Id as RuntimeId;

pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Wakes the caller once the scheduler has given other ready tasks a turn.
pub(crate) fn yield_to_scheduler(cx: &mut Context<'_>) {
    if is_task_waker(cx.waker()) {
        defer(cx.waker());
    } else {
        // This may be a foreign `block_on`, which keeps the scheduler from delivering a deferred
        // wake. A `FuturesUnordered` puts the caller behind its other ready futures, as is wanted.
        cx.waker().wake_by_ref();
    }
}

#[derive(Clone)]
pub(crate) struct Runtime(Handle);

impl Runtime {
    pub(crate) fn current() -> Option<Self> {
        Handle::try_current().ok().map(Self)
    }

    pub(crate) fn id(&self) -> RuntimeId {
        self.0.id()
    }

    /// Makes this runtime's clock and timers current: a future may be dropped on any thread.
    pub(crate) fn enter(&self) -> Option<EnterGuard<'_>> {
        match Handle::try_current() {
            Ok(current) if current.id() == self.id() => None,
            Err(error) if error.is_thread_local_destroyed() => None,
            _ => Some(self.0.enter()),
        }
    }

    pub(crate) fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) -> Task {
        Task(self.0.spawn(future).abort_handle())
    }

    /// Spawns a future that nothing but the runtime's shutdown can cancel.
    pub(crate) fn spawn_detached(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(future);
    }

    /// Runs `action` behind the tasks that are ready on this worker.
    pub(crate) fn after_ready_tasks(&self, action: impl FnOnce() + Send + 'static) {
        let mut action = Some(action);
        let mut requeued = false;
        self.0.spawn(poll_fn(move |cx| {
            // A new task may jump the queue; one that wakes itself goes to the back.
            if !std::mem::replace(&mut requeued, true) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            action.take().into_iter().for_each(|action| action());
            Poll::Ready(())
        }));
    }

    pub(crate) fn census(&self) -> Census {
        let metrics = self.0.metrics();
        Census {
            workers: metrics.num_workers(),
            queued_tasks: metrics.global_queue_depth(),
        }
    }
}

/// A spawned future. Dropping this cancels it.
pub(crate) struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Calls a waker at a set time, with no task behind it. Dropping it cancels it.
pub(crate) struct Timer(Pin<Box<Sleep>>);

impl Timer {
    /// Gives `None` if `at` has passed or the runtime has shut down.
    pub(crate) fn start(at: Instant, waker: &Waker) -> Option<Self> {
        Handle::try_current().ok()?;
        let mut sleep = Box::pin(sleep_until(at.into()));
        // After a shutdown `reset` marks the timer elapsed, where a poll would panic.
        sleep.as_mut().reset(at.into());
        if sleep.is_elapsed() {
            return None;
        }
        // With the task's budget spent, a plain poll would call the waker at once.
        let register = || pin!(unconstrained(sleep.as_mut())).poll(&mut Context::from_waker(waker));
        // Another thread may still shut the runtime down just now, and this may be in a `Drop`.
        let polled = catch_unwind(AssertUnwindSafe(register)).ok()?;
        polled.is_pending().then_some(Self(sleep))
    }

    pub(crate) fn has_fired(&self) -> bool {
        self.0.is_elapsed()
    }
}
