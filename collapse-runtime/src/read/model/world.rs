//! A backend, and callers that are polled only when they have been woken.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::Condvar;

use crate::config::Settings;
use crate::erased::{Compared, unerase};
pub(super) use crate::function::model::spawn;
use crate::observe::Cause;
use crate::read::buffer::MANY_CALLS;
use crate::read::machine::Want;
use crate::read::{BodyRun, Call, Fetch, Function, Outcome, Report, Sent, Spawned, Turn};
use crate::rt::{self, Mutex};

/// A key, and how many writes the backend had seen when it was asked for it.
pub(super) type Answer = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RanBody;

pub(super) fn check(settings: Settings, model: fn(&World)) {
    crate::function::model::check(settings, move |function| {
        let backend = Arc::default();
        model(&World { function, backend });
    });
}

#[derive(Clone)]
pub(super) struct World {
    function: &'static Function,
    backend: Arc<Mutex<Backend>>,
}

#[derive(Default)]
struct Backend {
    writes: u32,
    batches: Vec<Vec<u32>>,
    fails_once: bool,
    is_held: bool,
    held: Vec<Waker>,
    running: usize,
    most_running: usize,
}

impl World {
    /// Joins a batch and polls once, as an annotated function does.
    pub(super) fn call(&self, scope: u32, key: u32) -> Task {
        expose_to_reordering();
        let signal = Arc::new(Signal::default());
        let waker = Waker::from(Arc::clone(&signal));
        let call = Call::new(self.function, &[&Compared(&scope)], key, 0, waker);
        let query = Query {
            backend: Arc::clone(&self.backend),
            rows: None,
        };
        let mut task = Task {
            query,
            call,
            body: None,
            signal,
            result: None,
        };
        task.poll();
        task
    }

    /// The next batch takes all but its first few calls through its buffer.
    pub(super) fn expect_many_calls(&self) {
        self.function.size_hint.give(2 * MANY_CALLS);
    }

    pub(super) fn write(&self) {
        self.backend.lock().writes += 1;
    }

    pub(super) fn fail_once(&self) {
        self.backend.lock().fails_once = true;
    }

    /// Keeps queries pending until [`Self::release`].
    pub(super) fn hold(&self) {
        self.backend.lock().is_held = true;
    }

    pub(super) fn release(&self) {
        let mut backend = self.backend.lock();
        backend.is_held = false;
        let held = std::mem::take(&mut backend.held);
        drop(backend);
        held.into_iter().for_each(Waker::wake);
    }

    pub(super) fn batches(&self) -> Vec<Vec<u32>> {
        self.backend.lock().batches.clone()
    }

    pub(super) fn most_running(&self) -> usize {
        self.backend.lock().most_running
    }
}

pub(super) struct Task {
    query: Query,
    call: Call,
    /// Its slot, held until the task is dropped.
    body: Option<BodyRun>,
    signal: Arc<Signal>,
    result: Option<Result<Answer, RanBody>>,
}

impl Task {
    pub(super) fn next_buffered_id(&self) -> u32 {
        self.call.next_buffered_id()
    }

    /// Polls until the task is asleep or done.
    pub(super) fn settle(&mut self) {
        while self.result.is_none() && std::mem::take(&mut *self.signal.is_woken.lock()) {
            self.poll();
        }
    }

    /// A lost wake blocks here, and loom reports the deadlock.
    pub(super) fn finish(mut self) -> Result<Answer, RanBody> {
        loop {
            if let Some(result) = self.result {
                return result;
            }
            let mut is_woken = self.signal.is_woken.lock();
            while !std::mem::take(&mut *is_woken) {
                is_woken = self.signal.changed.wait(is_woken).unwrap();
            }
            drop(is_woken);
            self.poll();
        }
    }

    pub(super) fn poll(&mut self) {
        expose_to_reordering();
        let waker = Waker::from(Arc::clone(&self.signal));
        self.result = match self
            .call
            .poll(&mut Context::from_waker(&waker), &mut self.query)
        {
            Poll::Pending => None,
            Poll::Ready(Turn::Answered(rows, Want { key, .. })) => {
                Some(Ok(unerase::<Vec<Answer>>(rows)[key as usize]))
            }
            Poll::Ready(Turn::RunBody(run)) => {
                self.body = Some(run);
                Some(Err(RanBody))
            }
            Poll::Ready(_) => panic!("no model asks for this turn"),
        };
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        expose_to_reordering();
    }
}

/// Loom reorders only steps that touch the same loom object, and it cannot see the DashMap or the
/// `OnceLock` that a step may begin with. Every decision reads the clock, so this conflicts with all.
fn expose_to_reordering() {
    rt::now();
}

#[derive(Default)]
struct Signal {
    is_woken: Mutex<bool>,
    changed: Condvar,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.is_woken.lock() = true;
        self.changed.notify_one();
    }
}

struct Query {
    backend: Arc<Mutex<Backend>>,
    rows: Option<Vec<Answer>>,
}

impl Fetch for Query {
    fn start(&mut self, sent: Sent) -> Option<Spawned> {
        let all = unerase::<Vec<u32>>(sent.list());
        let keys = match &sent.subset {
            Some(indices) => indices.iter().map(|index| all[*index as usize]).collect(),
            None => all.clone(),
        };
        let mut backend = self.backend.lock();
        self.rows = Some(all.iter().map(|key| (*key, backend.writes)).collect());
        backend.batches.push(keys);
        backend.running += 1;
        backend.most_running = backend.most_running.max(backend.running);
        None
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Report> {
        let mut backend = self.backend.lock();
        if backend.is_held {
            backend.held.push(cx.waker().clone());
            return Poll::Pending;
        }
        backend.running -= 1;
        let rows = self.rows.take().unwrap();
        let outcome = match std::mem::take(&mut backend.fails_once) {
            true => Outcome::Failed(Cause::Error),
            false => Outcome::Answered(Box::new(rows)),
        };
        Poll::Ready(Report {
            outcome,
            problem: None,
            unanswered_keys: 0,
        })
    }

    fn stop(&mut self) {
        if self.rows.take().is_some() {
            self.backend.lock().running -= 1;
        }
    }
}
