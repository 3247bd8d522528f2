//! The calls that may share a batch: one function, one runtime, one scope.
//!
//! Each event takes the lock, lets the machine decide, and does the chores after unlocking.

use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use super::flights::{Flight, StuckBatches};
use super::machine::{self, Gathered, Notice, Place, Terms};
use super::mailbox::Mailbox;
use super::rows::Row;
use super::visit_count::VisitCount;
use super::writer::{Item, Writer};
use crate::control::{Admission, Ending, Lesson};
use crate::function::{self, PartitionKey};
use crate::limit::Link;
use crate::observe::ContainedSpan;
use crate::rt::{self, Alarm, Mutex, Timer};

/// The state of a function under `#[write_collapser]`.
pub(super) type Function = function::Function<Partition>;
type Machine = machine::Machine<Entry, Arc<dyn Writer>>;
pub(super) type Batch = machine::Batch<Entry, Arc<dyn Writer>>;

/// An item, with the way back to its caller.
pub(super) struct Entry {
    pub(super) item: Item,
    pub(super) caller: Caller,
    pub(super) caller_span: Option<Box<ContainedSpan>>,
}

/// What a batch keeps of an entry while the batch function has the item.
pub(super) struct Caller {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) row: Option<Row>,
}

#[expect(
    missing_debug_implementations,
    reason = "only generated code can name it"
)]
pub struct Partition {
    pub(super) visits: VisitCount,
    state: Mutex<State>,
    key: PartitionKey,
    pub(super) link: Link,
    pub(super) function: &'static Function,
    /// Spawns the task that gathers and sends the next batch.
    spawn_batch: fn(Arc<Self>),
}

struct State {
    machine: Machine,
    alarm: Alarm,
    /// How many visits the gauge of the queue's depth shows.
    shown_visits: usize,
}

impl function::Partition for Partition {
    const IS_FOR_WRITES: bool = true;

    fn key(&self) -> &PartitionKey {
        &self.key
    }

    fn waiting(&self) -> usize {
        self.visits.count()
    }
}

/// What an event leaves to do outside the lock.
#[must_use]
pub(super) struct Chores {
    notices: Vec<(Arc<Mailbox>, Notice)>,
    stuck: StuckBatches,
    late: Vec<Instant>,
    needs_gatherer: bool,
    start_timer: Option<Instant>,
    idle_timer: Option<Timer>,
    depth_change: isize,
    retires: bool,
}

impl Partition {
    pub(super) fn new(
        function: &'static Function,
        key: PartitionKey,
        spawn_batch: fn(Arc<Self>),
    ) -> Arc<Self> {
        let state = State {
            machine: Machine::new(),
            alarm: Alarm::default(),
            shown_visits: 0,
        };
        Arc::new(Self {
            visits: VisitCount::default(),
            state: Mutex::new(state),
            link: function.link(&key),
            key,
            function,
            spawn_batch,
        })
    }

    /// `new_writer` clones the user's values, so it is called outside the lock, and only if need be.
    /// `place` is set before any foreign code can panic.
    #[inline(always)]
    pub(super) fn join(
        self: &Arc<Self>,
        entry: Entry,
        terms: Terms,
        new_writer: &dyn Fn() -> Arc<dyn Writer>,
        place: &mut Option<Place>,
    ) {
        // A join does not ask whether a timer has fired, so its time may be from before the lock.
        let (mut writer, now) = (None, rt::now());
        let (limits, conditions) = (self.function.settings.limits(), self.link.conditions(now));
        let mut state = self.state.lock();
        if state.machine.needs_writer() {
            drop(state);
            writer = Some(new_writer());
            state = self.state.lock();
        }
        let (new_place, old_writer) = state.machine.join(entry, terms, writer, now);
        *place = Some(new_place);
        let is_routine = old_writer.is_none() && !new_place.was_parked;
        if is_routine && state.machine.is_planned(&limits, &conditions, now) {
            return;
        }
        let chores = self.plan(&mut state, now);
        drop(state);
        self.carry_out(chores);
        // Last, since that runs the user's code.
        drop(old_writer);
    }

    pub(super) fn has(&self, place: Place) -> bool {
        self.state.lock().machine.has(place)
    }

    pub(super) fn withdraw(self: &Arc<Self>, place: Place) -> Option<Entry> {
        let (entry, _writer) = self.update(|state, _| state.machine.withdraw(place))?;
        Some(entry)
    }

    pub(super) fn go_alone(self: &Arc<Self>, place: Place) -> Option<(Entry, Flight)> {
        let (entry, flight, writer) =
            self.update(|state, now| state.machine.go_alone(place, now))?;
        // A panic in the user's `Drop` must not leave the flight with nobody to end it.
        rt::unwind::discard(writer);
        Some((entry, flight))
    }

    pub(super) fn send_alone(self: &Arc<Self>, orphan: Entry, writer: Arc<dyn Writer>) {
        self.update(|state, _| state.machine.adopt(orphan, writer));
    }

    pub(super) fn last_visit_ended(self: &Arc<Self>) {
        self.update(|_, _| ());
    }

    pub(super) fn gather(self: &Arc<Self>) -> Gathered<Entry, Arc<dyn Writer>> {
        let limits = self.function.settings.limits();
        self.update(|state, now| state.machine.gather(&limits, now))
    }

    /// Gives back rows, and with a `flight` its slot. Do so before their callers are woken, and carry out
    /// the chores after, so that those with more to write find their rows free and join the next batch.
    pub(super) fn ended(&self, rows: &[Row], flight: Option<Flight>) -> Chores {
        let mut state = self.state.lock();
        let now = rt::now();
        state.machine.release(rows);
        if let Some(flight) = flight {
            state.machine.flight_ended(flight);
        }
        let mut chores = self.plan(&mut state, now);
        chores.depth_change += self.show_visits(&mut state);
        chores
    }

    pub(super) fn runtime_gone(self: &Arc<Self>) {
        self.update(|state, _| state.machine.runtime_gone());
    }

    fn update<R>(self: &Arc<Self>, event: impl FnOnce(&mut State, Instant) -> R) -> R {
        let _entered = self.link.runtime.enter();
        let mut state = self.state.lock();
        // Read under the lock, or a time from before a timer fired would look like a shutdown.
        let now = rt::now();
        let result = event(&mut state, now);
        let chores = self.plan(&mut state, now);
        drop(state);
        self.carry_out(chores);
        result
    }

    fn plan(&self, state: &mut State, now: Instant) -> Chores {
        let (mut notices, mut has_overdue) = (Vec::new(), false);
        let note = |entry: &Entry, notice| {
            has_overdue |= matches!(notice, Notice::Released(_));
            notices.push((Arc::clone(&entry.caller.mailbox), notice));
        };
        let conditions = self.link.conditions(now);
        let may_probe = || self.link.admit(now) == Admission::Probe;
        state.machine.set_conditions(conditions, may_probe);
        let plan = state
            .machine
            .plan(&self.function.settings.limits(), now, note);
        let retires = state.machine.is_idle() && self.visits.retire();
        let is_news = retires || has_overdue;
        Chores {
            notices,
            stuck: plan.stuck,
            late: plan.late,
            needs_gatherer: plan.needs_gatherer,
            start_timer: plan.alarm.filter(|at| state.alarm.advance_to(*at)),
            idle_timer: plan.alarm.is_none().then(|| state.alarm.clear()).flatten(),
            depth_change: if is_news { self.show_visits(state) } else { 0 },
            retires,
        }
    }

    /// How far the gauge must move. It moves with batches and time-outs, not with every call.
    fn show_visits(&self, state: &mut State) -> isize {
        let shown = mem::replace(&mut state.shown_visits, self.visits.count());
        state.shown_visits as isize - shown as isize
    }

    /// The partition's runtime must be the current one.
    pub(super) fn carry_out(self: &Arc<Self>, chores: Chores) {
        drop(chores.idle_timer);
        if chores.retires {
            self.function.partitions.remove(self);
        }
        let telemetry = &self.function.telemetry;
        if chores.depth_change != 0 {
            telemetry.move_queue_depth(chores.depth_change);
        }
        if chores.stuck != StuckBatches::default() {
            telemetry.note_stuck_batches(chores.stuck.found, chores.stuck.ended, rt::now());
        }
        for began in chores.late {
            // It may never end, so it is charged now, as a read's batch is when its callers leave it.
            self.link
                .learn(&Lesson::of(began, 1, Ending::Dropped), rt::now());
        }
        for (mailbox, notice) in chores.notices {
            mailbox.notify(notice);
        }
        if chores.needs_gatherer {
            (self.spawn_batch)(Arc::clone(self));
        }
        if let Some(at) = chores.start_timer {
            match Timer::start(at, &Waker::from(Arc::clone(self))) {
                Some(timer) => {
                    let unwanted = self.state.lock().alarm.install(at, timer);
                    drop(unwanted);
                }
                None => self.ring(Some(at)),
            }
        }
    }

    fn ring(self: &Arc<Self>, unstarted: Option<Instant>) {
        self.update(|state, now| {
            if state.alarm.ring(now, unstarted).is_err() {
                state.machine.runtime_gone();
            }
        });
    }
}

/// The partition is the waker of its own timer.
impl Wake for Partition {
    fn wake(self: Arc<Self>) {
        self.ring(None);
    }
}
