//! A queue behind its lock. Each method decides under the lock, unlocks, and only then wakes anyone.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::backlog::{Backlog, Waiting};
use super::ending::{Fate, Losses, Outcome, Signal, announce};
use super::limits::Limits;
use super::meter::{Counter, Meter};
use super::queue::{Abandoned, Attempt, Next, Part, Queue};
use super::{FlusherStats, PushError, Trigger};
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
}

#[repr(C)]
struct State<T, O, E> {
    queue: Queue<T, O, E>,
    /// The worker, while it has nothing to deliver.
    idle_worker: Option<Waker>,
    /// That of the settings behind the queue's limits.
    settings_version: u64,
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
            queue: Queue::new(Backlog::new(limits)),
            idle_worker: None,
            settings_version: 0,
        };
        Self {
            state: Mutex::new(state),
            room,
            turnstile: Semaphore::new(1),
            meter,
        }
    }

    /// Enqueues `item`, and returns what `receipt` reads from its batch.
    pub(super) fn accept<R>(
        &self,
        item: T,
        weight: usize,
        receipt: impl FnOnce(&Waiting<T, O, E>) -> R,
    ) -> Result<R, PushError<T>> {
        let mut state = self.state.lock();
        let (receipt, news) = state.queue.accept(item, weight, receipt)?;
        // The first item starts the window and the last ends it. Those between are no news.
        let worker = state
            .idle_worker
            .take_if(|_| news.opened || news.filled > 0);
        drop(state);
        self.count_filled(news.filled);
        if let Some(worker) = worker {
            worker.wake();
        }
        Ok(receipt)
    }

    fn count_filled(&self, items: usize) {
        if items > 0 {
            self.meter.count(Counter::Accepted, items);
            self.meter.move_backlog(items as f64);
        }
    }

    /// Two threads that apply settings may get here in either order, so an older `version` is ignored.
    pub(super) fn set_limits(&self, limits: Limits, version: u64) {
        let mut state = self.state.lock();
        if version < state.settings_version {
            return;
        }
        state.settings_version = version;
        let filled = state.queue.backlog.set_limits(limits);
        let permits = self.settle_places(&mut state, 0);
        let worker = state.idle_worker.take();
        drop(state);
        self.room.add_permits(permits);
        self.count_filled(filled);
        if let Some(worker) = worker {
            worker.wake();
        }
    }

    /// Returns the permits to add after unlocking. Taking permits away wakes nobody.
    fn settle_places(&self, state: &mut State<T, O, E>, freed: usize) -> usize {
        let take_back = |permits| self.room.forget_permits(permits);
        state.queue.backlog.settle_places(freed, take_back)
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
        if let Next::Deliver(due) = &mut next {
            let len = due.first.items.len();
            let permits = self.settle_places(&mut state, len);
            drop(state);
            self.room.add_permits(permits);
            due.is_crowded = self.room.available_permits() < len;
            match due.trigger {
                Trigger::Size => self.meter.move_backlog(-(len as f64)),
                _ => self.meter.count(Counter::Accepted, len),
            }
        } else {
            // Before the stale waker is dropped.
            drop(state);
        }
        next
    }

    pub(super) fn park(&self, items: Vec<T>, retried: u32) -> Result<(), Vec<T>> {
        self.state.lock().queue.park(items, retried)
    }

    pub(super) fn park_parts<const N: usize>(
        &self,
        parts: [Part<T, O, E>; N],
    ) -> Result<(), [Part<T, O, E>; N]> {
        self.state.lock().queue.park_parts(parts)
    }

    pub(super) fn unpark(&self) -> Option<Attempt<T>> {
        let (attempt, is_retry) = self.state.lock().queue.unpark()?;
        if is_retry {
            self.meter.count(Counter::Retries, 1);
        }
        Some(attempt)
    }

    /// Announces how the running attempt ended. Only after that may it drop an output or an error.
    pub(super) fn finish(&self, outcome: Outcome<O, E>) {
        let mut state = self.state.lock();
        let (signal, _older_cause) = state.queue.finish(&outcome);
        let losses = state.queue.losses.clone();
        drop(state);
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
            self.meter.count(Counter::Accepted, abandoned.gathering);
            self.meter.count(Counter::Abandoned, abandoned.items);
            self.meter.move_backlog(-(abandoned.full as f64));
        }
        for signal in &abandoned.signals {
            announce(signal, Outcome::Shared(Fate::Abandoned), losses.clone());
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
