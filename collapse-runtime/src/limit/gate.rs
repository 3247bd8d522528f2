//! A first-come, first-served limit on concurrent batches or bodies: a [`Line`], a lock and a timer.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::line::{Holder, Line, Turn};
use crate::rt::{self, Alarm, Mutex, Runtime, RuntimeId, Timer};

/// A queue shorter than this is gone in a moment.
const CROWD: usize = 8;

/// A function's gates, one for each runtime that is using it. Lapses need a clock and a timer,
/// and another runtime's may be paused, idle or gone.
#[derive(Default)]
pub(crate) struct Gates(Mutex<Vec<(RuntimeId, Weak<Gate>)>>);

impl Gates {
    pub(crate) fn place(&self, runtime: &Runtime) -> Place {
        self.gate(runtime).place()
    }

    pub(super) fn gate(&self, runtime: &Runtime) -> Arc<Gate> {
        let mut gates = self.0.lock();
        gates.retain(|(_, gate)| gate.strong_count() > 0);
        let mut existing = gates.iter().filter(|(id, _)| *id == runtime.id());
        let existing = existing.find_map(|(_, gate)| gate.upgrade());
        existing.unwrap_or_else(|| {
            let gate = Gate::new(runtime);
            gates.push((runtime.id(), Arc::downgrade(&gate)));
            gate
        })
    }

    pub(super) fn wake_queues(&self) {
        let gates = self.0.lock().clone();
        let alive = gates.iter().filter_map(|(_, gate)| gate.upgrade());
        alive.for_each(|gate| gate.wake_queue());
    }
}

/// A turn at a gate. It queues only once it has been refused.
pub(crate) struct Place {
    gate: Arc<Gate>,
    turn: Turn,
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
            line.limit = limit;
            let may_enter = state.is_runtime_gone || line.has_room(self.turn, room);
            let old_waker = line.withdraw(self.turn);
            let entered = may_enter.then(|| (line.hold_until(now + lease), line.in_use()));
            if let (None, Some(waker)) = (entered, waker) {
                line.enqueue(self.turn, waker.clone());
            }
            (entered, old_waker)
        });
        entered.map(|(holder, in_use)| Slot {
            gate: Arc::clone(&self.gate),
            holder,
            in_use,
        })
    }

    /// Leaves the queue, and keeps the turn.
    pub(crate) fn withdraw(&self) {
        self.gate.update(|state, _| state.line.withdraw(self.turn));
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
    holder: Holder,
    /// How many slots were in use just after this one was taken.
    pub(super) in_use: usize,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.gate
            .update(|state, _| state.line.release(&self.holder));
    }
}

pub(super) struct Gate {
    runtime: Runtime,
    state: Mutex<State>,
    /// Kept outside the lock, because a partition reads it while it holds its own.
    is_crowded: AtomicBool,
}

#[derive(Default)]
struct State {
    line: Line,
    alarm: Alarm,
    /// With no timer left to end a wait, nobody is made to wait.
    is_runtime_gone: bool,
}

impl Gate {
    pub(super) fn new(runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.clone(),
            state: Mutex::default(),
            is_crowded: AtomicBool::new(false),
        })
    }

    pub(super) fn place(self: Arc<Self>) -> Place {
        let turn = self.state.lock().line.next_number();
        Place { gate: self, turn }
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    pub(super) fn set_limit(self: &Arc<Self>, limit: usize) {
        self.update(|state, _| state.line.limit = limit);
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
        self.is_crowded
            .store(state.line.queue_len() >= CROWD, Relaxed);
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

/// The gate is the waker of its own timer, which runs only while somebody queues.
impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.ring(None);
    }
}
