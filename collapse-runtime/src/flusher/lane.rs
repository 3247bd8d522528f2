//! A queue behind its lock. Each method decides under the lock, unlocks, and only then wakes anyone.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::ending::{Losses, Outcome, Signal, announce};
use super::meter::{Counter, Meter};
use super::queue::{Abandoned, Limits, Next, Queue, Waiting};
use super::{Failure, FlusherStats, PushError, Trigger};
use crate::rt::Mutex;

// The lock starts a cache line, which it shares with no other lane.
#[repr(C, align(128))]
pub(super) struct Lane<T, O, E> {
    state: Mutex<State<T, O, E>>,
    /// A permit per free place. It makes producers wait in turn, but does not decide against a shutdown:
    /// the queue does, under the lock.
    pub(super) room: Arc<Semaphore>,
    /// One permit, held by the `submit` that waits for room until its item is in. Room is granted in
    /// turn, but those who have it may be polled in any order.
    pub(super) turnstile: Semaphore,
    pub(super) meter: Meter,
    batch_size: usize,
}

#[repr(C)]
struct State<T, O, E> {
    queue: Queue<T, O, E>,
    /// The worker, while it has nothing to deliver.
    idle_worker: Option<Waker>,
}

/// What a lane held when a flush or a shutdown began.
pub(super) struct Mark<O, E> {
    /// The last batch to wait for, if there was one.
    pub(super) last: Option<Signal<O, E>>,
    pub(super) losses: Losses<E>,
    pub(super) reported: u64,
}

/// What a lane has not handled, once a shutdown has stopped waiting.
pub(super) struct Remains<T, E> {
    pub(super) losses: Losses<E>,
    pub(super) in_flight: usize,
    pub(super) leftovers: Vec<T>,
}

impl<T, O, E> Lane<T, O, E> {
    pub(super) fn new(limits: Limits, room: Arc<Semaphore>, meter: Meter) -> Self {
        let state = State {
            queue: Queue::new(limits),
            idle_worker: None,
        };
        Self {
            state: Mutex::new(state),
            room,
            turnstile: Semaphore::new(1),
            meter,
            batch_size: limits.batch_size,
        }
    }

    /// Enqueues `item`, and returns what `receipt` reads from its batch.
    pub(super) fn accept<R>(
        &self,
        item: T,
        receipt: impl FnOnce(&Waiting<T, O, E>) -> R,
    ) -> Result<R, PushError<T>> {
        let mut state = self.state.lock();
        let batch = state.queue.accept(item)?;
        let (len, receipt) = (batch.len(), receipt(batch));
        // The first item starts the window and the last ends it. Those between are no news.
        let filled = len == self.batch_size;
        let worker = state.idle_worker.take_if(|_| len == 1 || filled);
        drop(state);
        if filled {
            self.meter.count(Counter::Accepted, len);
            self.meter.move_backlog(len as f64);
        }
        if let Some(worker) = worker {
            worker.wake();
        }
        Ok(receipt)
    }

    pub(super) fn count_refusal(&self) {
        self.state.lock().queue.refused += 1;
        self.meter.count(Counter::Refused, 1);
    }

    /// Starts the next batch, or arranges for `worker` to be woken when the answer may have changed.
    pub(super) fn next(&self, worker: &Waker) -> Next<T> {
        let now = Instant::now();
        let mut state = self.state.lock();
        let mut next = state.queue.next(now);
        // Under the same lock as the look at the queue, or a push between the two would wake no one.
        let idle = matches!(next, Next::WaitUntil(_) | Next::WaitForItems);
        let _stale = mem::replace(&mut state.idle_worker, idle.then(|| worker.clone()));
        drop(state);
        if let Next::Deliver(due) = &mut next {
            let len = due.items.len();
            self.room.add_permits(len);
            due.is_crowded = self.room.available_permits() < len;
            match due.trigger {
                Trigger::Size => self.meter.move_backlog(-(len as f64)),
                _ => self.meter.count(Counter::Accepted, len),
            }
        }
        next
    }

    pub(super) fn park(&self, items: Vec<T>) -> Result<(), Vec<T>> {
        self.state.lock().queue.park(items)
    }

    pub(super) fn unpark(&self) -> Option<Vec<T>> {
        self.state.lock().queue.unpark()
    }

    /// Announces the running batch's ending. Only after that may it drop an output or an error.
    pub(super) fn finish(&self, result: Result<O, Failure<E>>) {
        let mut state = self.state.lock();
        let (signal, _older_cause) = state.queue.finish(result.as_ref().err());
        let losses = state.queue.losses.clone();
        drop(state);
        let outcome = result.map_or_else(Outcome::Failed, |it| Outcome::Handled(Arc::new(it)));
        announce(&signal, outcome, losses);
    }

    pub(super) fn flush(&self) -> Mark<O, E> {
        self.update_and_wake(|queue| Mark {
            last: queue.flush(),
            losses: queue.losses.clone(),
            reported: queue.reported,
        })
    }

    /// Records that a flush has reported the lane's first `failed` failed items.
    pub(super) fn acknowledge(&self, failed: u64) {
        let reported = &mut self.state.lock().queue.reported;
        *reported = failed.max(*reported);
    }

    pub(super) fn close(&self) {
        self.update_and_wake(Queue::close);
        self.turn_producers_away();
    }

    /// Closes the lane, and takes back every item that the handler does not have.
    pub(super) fn reclaim(&self) -> Remains<T, E> {
        // In one step, or a `shutdown` that this wakes could get to the items first.
        let (abandoned, remains) = self.update_and_wake(|queue| {
            let abandoned = queue.abandon(false);
            let remains = Remains {
                losses: queue.losses.clone(),
                in_flight: queue.in_flight(),
                leftovers: mem::take(&mut queue.leftovers),
            };
            (abandoned, remains)
        });
        self.release(&abandoned, &remains.losses);
        remains
    }

    /// Closes the lane, whose worker is gone. Returns how many items that leaves unhandled.
    pub(super) fn orphan(&self) -> usize {
        let (abandoned, losses) =
            self.update_and_wake(|queue| (queue.abandon(true), queue.losses.clone()));
        self.release(&abandoned, &losses);
        abandoned.items
    }

    /// Lets go of everyone who waits for room or for an abandoned batch.
    fn release(&self, abandoned: &Abandoned<O, E>, losses: &Losses<E>) {
        self.turn_producers_away();
        if abandoned.items > 0 {
            let gathering = abandoned.queued % self.batch_size;
            self.meter.count(Counter::Accepted, gathering);
            self.meter.count(Counter::Abandoned, abandoned.items);
            self.meter
                .move_backlog(-((abandoned.queued - gathering) as f64));
        }
        for signal in &abandoned.signals {
            announce(signal, Outcome::Abandoned, losses.clone());
        }
    }

    fn turn_producers_away(&self) {
        self.room.close();
        self.turnstile.close();
    }

    pub(super) fn add_to(&self, stats: &mut FlusherStats) {
        self.state.lock().queue.add_to(stats);
    }

    fn update_and_wake<R>(&self, update: impl FnOnce(&mut Queue<T, O, E>) -> R) -> R {
        let mut state = self.state.lock();
        let result = update(&mut state.queue);
        let worker = state.idle_worker.take();
        drop(state);
        if let Some(worker) = worker {
            worker.wake();
        }
        result
    }
}
