//! A first-come, first-served limit on concurrent batches or bodies: a [`Line`], a lock and a timer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::line::{Holder, Line, Turn};
use crate::rt::{self, Alarm, Mutex, Runtime, Timer};

/// Added to a turn, this puts it after any other.
const GIVING_WAY: Turn = 1 << 63;

/// A turn at a gate. It queues only once it has been refused.
pub(crate) struct Place {
    gate: Arc<Gate>,
    turn: AtomicU64,
}

impl Place {
    /// Takes one of `limit` slots until it is given back, or has `waker` woken when one is free.
    pub(crate) fn enter(&self, limit: usize, waker: &Waker) -> Option<Slot> {
        const A_YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        self.try_enter(limit, 1, A_YEAR, Some(waker))
    }

    /// Takes a slot for at most `lease`, if `room` slots are free. If not, it queues only if it is given a waker.
    pub(super) fn try_enter(
        &self,
        limit: usize,
        room: usize,
        lease: Duration,
        waker: Option<&Waker>,
    ) -> Option<Slot> {
        let (entered, _old_waker) = self.gate.update(|state, now| {
            let line = &mut state.line;
            (line.limit, line.lease) = (limit, lease);
            let may_enter = state.is_runtime_gone || line.has_room(self.turn.load(Relaxed), room);
            let old_waker = line.withdraw(self.turn.load(Relaxed));
            let entered = may_enter.then(|| (line.hold(now), line.in_use()));
            if let (None, Some(waker)) = (entered, waker) {
                line.enqueue(self.turn.load(Relaxed), waker.clone());
            }
            (entered, old_waker)
        });
        entered.map(|(holder, in_use)| Slot {
            gate: Arc::clone(&self.gate),
            holder: Some(holder),
            in_use,
        })
    }

    /// Goes behind all who have not done so, now or later.
    pub(crate) fn give_way(&self) {
        self.gate.update(|state, _| {
            let turn = self.turn.fetch_or(GIVING_WAY, Relaxed);
            (turn < GIVING_WAY).then(|| state.line.withdraw(turn))
        });
    }

    /// Leaves the queue, and keeps the turn.
    pub(crate) fn withdraw(&self) {
        self.gate
            .update(|state, _| state.line.withdraw(self.turn.load(Relaxed)));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// The right to run one batch or body. Dropping it gives it back.
pub(crate) struct Slot {
    gate: Arc<Gate>,
    /// `None` if it is not to be given back.
    holder: Option<Holder>,
    /// How many slots were in use just after this one was taken.
    pub(super) in_use: usize,
}

impl Slot {
    /// Keeps it in use until its lease is over.
    pub(super) fn leave_to_lapse(mut self) {
        self.holder = None;
        self.gate.update(|state, _| state.line.is_for_turns = true);
    }

    /// Its body has ended, or `was_dropped`, and this is the limit now.
    pub(super) fn body_ended(&self, was_dropped: bool, limit: usize) {
        self.gate.update(|state, now| {
            state.line.limit = limit;
            if was_dropped {
                state.line.reverse(now);
            }
        });
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(holder) = &self.holder {
            self.gate.update(|state, _| state.line.release(holder));
        }
    }
}

pub(super) struct Gate {
    runtime: Runtime,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    line: Line,
    alarm: Alarm,
    /// With no timer left to end a wait, nobody is made to wait.
    is_runtime_gone: bool,
}

impl Gate {
    pub(super) fn new(runtime: &Runtime, may_reverse: bool) -> Arc<Self> {
        let mut state = State::default();
        state.line.may_reverse = may_reverse;
        Arc::new(Self {
            runtime: runtime.clone(),
            state: Mutex::new(state),
        })
    }

    pub(super) fn place(self: Arc<Self>) -> Place {
        let turn = AtomicU64::new(self.state.lock().line.next_number());
        Place { gate: self, turn }
    }

    /// Has all who queue ask again, in order.
    pub(super) fn wake_queue(&self) {
        let queued = self.state.lock().line.queued();
        queued.into_iter().for_each(Waker::wake);
    }

    fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, Instant) -> R) -> R {
        let _entered = self.runtime.enter();
        let mut state = self.state.lock();
        let now = rt::now();
        state.line.expire(now);
        let result = change(&mut state, now);
        if state.is_runtime_gone {
            state.line.limit = usize::MAX;
        }
        let offered = state.line.make_offers(now);
        let next_lapse = state.line.next_lapse();
        let idle_timer = next_lapse.is_none().then(|| state.alarm.clear());
        let start_at = next_lapse.filter(|at| state.alarm.advance_to(*at));
        drop(state);

        drop(idle_timer);
        offered.into_iter().for_each(Waker::wake);
        if let Some(at) = start_at {
            self.start_timer(at);
        }
        result
    }

    fn start_timer(self: &Arc<Self>, at: Instant) {
        match Timer::start(at, &Waker::from(Arc::clone(self))) {
            Some(timer) => {
                let unwanted = self.state.lock().alarm.install(at, timer);
                drop(unwanted);
            }
            None => self.ring(Some(at)),
        }
    }

    fn ring(self: &Arc<Self>, unstarted: Option<Instant>) {
        self.update(|state, now| {
            state.is_runtime_gone |= state.alarm.ring(now, unstarted).is_err();
        });
    }
}

/// The gate is the waker of its own timer, which runs only while somebody queues, or a turn lasts.
impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.ring(None);
    }
}
