//! A runtime for the model checker: time moves only when a model thread calls [`advance`].

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use super::census::Census;
use super::lock::Mutex;

struct Clock {
    now: Instant,
    timers: Vec<(Instant, Arc<AtomicBool>, Waker)>,
}

loom::lazy_static! {
    static ref CLOCK: Mutex<Clock> = Mutex::new(Clock { now: Instant::now(), timers: Vec::new() });
}

pub(crate) fn now() -> Instant {
    CLOCK.lock().now
}

/// Fires the timers that fall due on the calling thread, as tokio's driver does.
pub(crate) fn advance(duration: Duration) {
    let mut clock = CLOCK.lock();
    clock.now += duration;
    let now = clock.now;
    let timers = mem::take(&mut clock.timers).into_iter();
    let due: Vec<_>;
    (due, clock.timers) = timers.partition(|(at, ..)| *at <= now);
    due.iter()
        .for_each(|(_, fired, _)| fired.store(true, SeqCst));
    drop(clock);
    due.into_iter().for_each(|(.., waker)| waker.wake());
}

pub(crate) fn pending_timers() -> usize {
    CLOCK.lock().timers.len()
}

type Detached = Pin<Box<dyn Future<Output = ()> + Send>>;

loom::lazy_static! {
    /// `None` once the runtime has shut down.
    static ref TASKS: Mutex<Option<Vec<Detached>>> = Mutex::new(Some(Vec::new()));
}

/// After a shutdown it drops `task` at once, as tokio does.
fn schedule(task: Detached) {
    if let Some(tasks) = &mut *TASKS.lock() {
        tasks.push(task);
    }
}

/// Polls each detached task once, woken or not. Whether there were any.
pub(crate) fn poll_tasks() -> bool {
    let tasks = TASKS.lock().as_mut().map(mem::take).unwrap_or_default();
    let had_any = !tasks.is_empty();
    for mut task in tasks {
        let polled = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if polled.is_pending() {
            schedule(task);
        }
    }
    had_any
}

/// Drops the detached tasks.
pub(crate) fn shut_down() {
    let tasks = TASKS.lock().take();
    drop(tasks);
}

pub(crate) fn yield_to_scheduler(cx: &mut Context<'_>) {
    cx.waker().wake_by_ref();
}

/// No model blocks its runtime.
#[derive(Default)]
pub(crate) struct Lookout {}

impl Lookout {
    pub(crate) fn finds_runtime_blocked(&mut self, _: &Waker) -> bool {
        false
    }
}

/// No model's task is busy.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TaskId;

impl TaskId {
    pub(crate) fn current() -> Self {
        Self
    }

    pub(crate) fn note_poll(_: &Waker) {}

    pub(crate) fn during<R>(self, _: Duration, work: impl FnOnce() -> R) -> R {
        work()
    }

    pub(crate) fn is_busy(self) -> bool {
        false
    }
}

/// No model spawns a read's batch.
pub(crate) struct Task;

/// The engine drops a task to cancel it.
impl Drop for Task {
    fn drop(&mut self) {}
}

pub(crate) type RuntimeId = u8;

#[derive(Clone)]
pub(crate) struct Runtime;

impl Runtime {
    pub(crate) fn current() -> Option<Self> {
        Some(Self)
    }

    pub(crate) fn id(&self) -> RuntimeId {
        0
    }

    pub(crate) fn enter(&self) -> Option<()> {
        None
    }

    /// At once, so that a stall check also races a runner that is merely late.
    pub(crate) fn after_ready_tasks(&self, action: impl FnOnce()) {
        action();
    }

    pub(crate) fn spawn(&self, _: impl Future<Output = ()> + Send + 'static) -> Task {
        unreachable!("no model spawns a read's batch")
    }

    /// The task runs only when a model thread calls [`poll_tasks`].
    pub(crate) fn spawn_detached(&self, future: impl Future<Output = ()> + Send + 'static) {
        schedule(Box::pin(future));
    }

    pub(crate) fn census(&self) -> Census {
        Census {
            workers: 2,
            queued_tasks: 0,
        }
    }
}

pub(crate) struct Timer(Arc<AtomicBool>);

impl Timer {
    pub(crate) fn start(at: Instant, waker: &Waker) -> Option<Self> {
        let mut clock = CLOCK.lock();
        (clock.now < at).then(|| {
            let fired = Arc::new(AtomicBool::new(false));
            clock.timers.push((at, Arc::clone(&fired), waker.clone()));
            Self(fired)
        })
    }

    pub(crate) fn has_fired(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let mut clock = CLOCK.lock();
        let position = clock
            .timers
            .iter()
            .position(|(_, fired, _)| Arc::ptr_eq(fired, &self.0));
        let cancelled = position.map(|position| clock.timers.swap_remove(position));
        drop(clock);
        drop(cancelled);
    }
}
