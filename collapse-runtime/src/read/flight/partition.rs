//! The flights of one key, behind a lock, with the timer that watches them while anybody follows.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::flights::{Flight, Flights, Wakes};
use crate::erased::Erased;
use crate::function::{self, PartitionKey};
use crate::observe::Counter;
use crate::rt::{self, Alarm, Mutex, Runtime, Timer};

/// Leaders are checked this often within `max_wait`. It takes two checks to find a stall.
const CHECKS: u32 = 4;

/// The state of a function under `single_flight`.
pub type Function = function::Function<Partition>;

#[expect(
    missing_debug_implementations,
    reason = "only generated code can name it"
)]
pub struct Partition {
    pub(super) state: Mutex<State>,
    pub(super) key: PartitionKey,
    pub(super) function: &'static Function,
    pub(super) runtime: Runtime,
}

pub(super) struct State {
    pub(super) flights: Flights<Handle>,
    alarm: Alarm,
    /// Set while the timer runs, which it must while anybody follows.
    next_check: Option<Instant>,
    /// Its last flight has ended, and it is leaving the map.
    pub(super) is_retired: bool,
}

/// What the callers of a flight hold, and read without a lock.
pub(super) struct Handle {
    pub(super) partition: Arc<Partition>,
    /// Set once, under the partition's lock.
    pub(super) end: OnceLock<End>,
}

/// A partition retires only once the callers of its last flight have their answers. By then a hot key
/// has its next flight, which so needs no new partition and no new timer.
impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.partition.state.lock();
        if state.flights.is_empty() && !mem::replace(&mut state.is_retired, true) {
            let idle_timer = state.alarm.clear();
            drop((state, idle_timer));
            self.partition.function.partitions.remove(&self.partition);
        }
    }
}

#[derive(Clone)]
pub(super) enum End {
    Value(Arc<Erased>),
    Errors(Arc<Erased>),
    /// Each follower must run its own body.
    Unshared,
}

/// What a change leaves to be done after unlocking.
#[derive(Default)]
pub(super) struct Chores {
    pub(super) wakes: Wakes,
    ended: SmallVec<[Flight<Handle>; 1]>,
}

impl State {
    pub(super) fn is_watched(&self) -> bool {
        self.next_check.is_some()
    }

    pub(super) fn end(&mut self, handle: &Arc<Handle>, end: &End, chores: &mut Chores) {
        let is_success = matches!(end, End::Value(_));
        chores.ended = self.flights.end(handle, is_success, &mut chores.wakes);
        chores.announce(end);
    }

    pub(super) fn end_if_unwanted(&mut self, handle: &Arc<Handle>, chores: &mut Chores) {
        if self.flights.find(handle).is_some_and(|it| it.is_unwanted()) {
            self.end(handle, &End::Unshared, chores);
        }
    }
}

impl Chores {
    fn announce(&self, end: &End) {
        for flight in &self.ended {
            flight.handle.end.get_or_init(|| end.clone());
        }
    }
}

impl function::Partition for Partition {
    fn key(&self) -> &PartitionKey {
        &self.key
    }

    fn waiting(&self) -> usize {
        self.state.lock().flights.followers()
    }
}

impl Partition {
    pub(super) fn new(function: &'static Function, key: PartitionKey) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                flights: Flights::new(),
                alarm: Alarm::default(),
                next_check: None,
                is_retired: false,
            }),
            key,
            function,
            runtime: Runtime::current().expect("the caller has found a runtime"),
        })
    }

    /// Wakes come first, and the application's recorder last.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State, &mut Chores) -> R) -> R {
        let mut chores = Chores::default();
        let mut state = self.state.lock();
        let result = change(&mut state, &mut chores);
        drop(state);

        for flight in &mut chores.ended {
            flight
                .wakers
                .iter_mut()
                .filter_map(Option::take)
                .for_each(Waker::wake);
        }
        chores.wakes.drain(..).for_each(Waker::wake);
        for flight in &chores.ended {
            self.count(flight);
        }
        result
    }

    fn count(&self, flight: &Flight<Handle>) {
        #[cfg(feature = "testing")]
        let _entered = self.runtime.enter();
        let telemetry = &self.function.telemetry;
        telemetry.count(Counter::Calls, flight.calls);
        if !matches!(flight.handle.end.get(), Some(End::Unshared)) {
            telemetry.count(Counter::MergedCalls, flight.followers as u64);
        }
    }

    /// Does what has fallen due, and keeps the timer running. `unstarted` is the time of a timer
    /// that could not be started.
    pub(super) fn watch(self: &Arc<Self>, unstarted: Option<Instant>) {
        let (_entered, max_wait) = (self.runtime.enter(), self.function.settings.max_wait());
        let start_at = self.update(|state, chores| {
            let now = rt::now();
            if state.alarm.ring(now, unstarted).is_err() {
                // With no timer left to end a wait, nobody is made to wait.
                chores.ended = state.flights.end_all();
                chores.announce(&End::Unshared);
            }
            if state.next_check.take_if(|at| now >= *at).is_some() {
                state
                    .flights
                    .check_leaders(max_wait, now, &mut chores.wakes);
            }
            if state.flights.followers() == 0 {
                state.next_check = None;
                return None;
            }
            let interval = (max_wait / CHECKS).max(Duration::from_millis(1));
            let check = *state.next_check.get_or_insert(now + interval);
            let start = state.flights.check_gathering(now, &mut chores.wakes);
            Some(start.map_or(check, |start| start.min(check)))
                .filter(|at| state.alarm.advance_to(*at))
        });
        let Some(at) = start_at else { return };
        match Timer::start(at, &Waker::from(Arc::clone(self))) {
            Some(timer) => {
                let unwanted = self.state.lock().alarm.install(at, timer);
                drop(unwanted);
            }
            None => self.watch(Some(at)),
        }
    }
}

/// The partition is the waker of its own timer.
impl Wake for Partition {
    fn wake(self: Arc<Self>) {
        self.watch(None);
    }
}
