//! The calls that may share a batch: one function, one runtime, one scope.
//!
//! Each event takes the lock, lets the machine decide, and does the chores after unlocking.

use std::ptr;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::batch::{self, Outcome};
use super::keys::{KeyHash, NewKey};
use super::ledger::{Agenda, Chore, Entry, Ledger, News};
use super::machine::{Arrival, AttemptId, BatchId, CallerId, Effects, KeyIndex, Machine, Step};
use super::report;
use crate::erased::Part;
use crate::function::{self, PartitionKey};
use crate::limit::{Admission, Lesson, Monitor, Slot};
use crate::rt::{self, Mutex, RuntimeId, Task, Timer};

/// The state of a function under `#[request_collapser]`.
pub type Function = function::Function<Partition>;
pub(super) type Batch = batch::Batch<Partition>;

/// Every call writes to the start of the ledger, and only reads the fields after it. This order
/// keeps the two on different cache lines.
#[repr(C)]
#[expect(
    missing_debug_implementations,
    reason = "only generated code can name it"
)]
pub struct Partition {
    ledger: Mutex<Ledger<Self>>,
    pub(super) key: PartitionKey,
    pub(super) function: &'static Function,
    /// Set once the scope has had trouble.
    monitor: OnceLock<Arc<Monitor>>,
}

impl function::Partition for Partition {
    fn key(&self) -> &PartitionKey {
        &self.key
    }

    fn waiting(&self) -> usize {
        self.ledger.lock().machine.waiting()
    }
}

/// A call on its way into a batch. What the batch does not take stays with the call.
pub(super) struct Newcomer<'a> {
    pub(super) hash: KeyHash,
    pub(super) key: &'a mut dyn NewKey,
    pub(super) weight: usize,
    pub(super) waker: Option<Waker>,
}

/// Where a newcomer was put.
pub(super) struct Joined {
    /// `None` if it is the batch that the newcomer already held.
    pub(super) batch: Option<Arc<Batch>>,
    pub(super) caller: CallerId,
    pub(super) key: KeyIndex,
    pub(super) arrival: Arrival,
}

/// One event's view of the locked partition.
struct Event<'a> {
    ledger: &'a mut Ledger<Partition>,
    now: Instant,
    effects: Effects,
    /// What the batch function returned, until a batch takes it.
    reply: &'a mut Option<Outcome>,
    agenda: &'a mut Agenda<Partition>,
}

impl Partition {
    pub(super) fn new(function: &'static Function, key: PartitionKey) -> Self {
        let monitor = function
            .monitors()
            .existing_monitor(key.fingerprint, &key.runtime);
        Self {
            ledger: Mutex::new(Ledger::new(Machine::new(function.options.share_in_flight))),
            key,
            function,
            monitor: monitor.map(OnceLock::from).unwrap_or_default(),
        }
    }

    #[inline]
    pub(super) fn serves(
        &self,
        function: &Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
    ) -> bool {
        ptr::eq(self.function, function) && self.key.equals(runtime, scope)
    }

    pub(super) fn monitor(&self) -> &Arc<Monitor> {
        if let Some(monitor) = self.monitor.get() {
            return monitor;
        }
        let monitor = self
            .function
            .monitors()
            .monitor(self.key.fingerprint, &self.key.runtime);
        self.monitor.get_or_init(|| monitor)
    }

    /// `None` if the partition has retired. The caller sees to `agenda`.
    #[inline]
    pub(super) fn join(
        self: &Arc<Self>,
        newcomer: &mut Newcomer<'_>,
        held: Option<&Arc<Batch>>,
        agenda: &mut Agenda<Self>,
    ) -> Option<Joined> {
        let ledger = &mut *self.ledger.lock();
        if ledger.is_retired {
            return None;
        }
        let mut now = None;
        let (id, key, weight) = match ledger.find_listed(newcomer.hash, newcomer.key) {
            Some((id, key)) => (id, key, 0),
            None => {
                let mut known = ledger.find_open(newcomer.hash, newcomer.key);
                let weight = known.map_or(newcomer.weight, |_| 0);
                let id = ledger.machine.attended_batch(weight).unwrap_or_else(|| {
                    let now = *now.insert(rt::now());
                    self.choose_batch(ledger, newcomer.key, weight, &mut known, now, agenda)
                });
                match known {
                    Some(key) => (id, key, 0),
                    None => (
                        id,
                        ledger.add_key(newcomer.hash, newcomer.key),
                        newcomer.weight,
                    ),
                }
            }
        };
        let (caller, needs_greeting) = ledger.machine.join(id, key, weight);
        let arrival = match needs_greeting {
            true => Self::greet(ledger, id, caller, now.unwrap_or_else(rt::now), agenda),
            false => Arrival::Wait,
        };
        ledger.set_waker(
            id,
            caller,
            newcomer.waker.take_if(|_| arrival == Arrival::Wait),
        );
        let batch = &ledger.entry(id).batch;
        let is_held = held.is_some_and(|held| Arc::ptr_eq(held, batch));
        Some(Joined {
            batch: (!is_held).then(|| Arc::clone(batch)),
            caller,
            key,
            arrival,
        })
    }

    /// The open batch if it suits, or else a new one, in which the key is not `known`.
    #[inline(never)]
    fn choose_batch(
        self: &Arc<Self>,
        ledger: &mut Ledger<Self>,
        key: &dyn NewKey,
        weight: usize,
        known: &mut Option<KeyIndex>,
        now: Instant,
        agenda: &mut Agenda<Self>,
    ) -> BatchId {
        let mut effects = Effects::new();
        self.refresh_conditions(ledger, now, &mut effects);
        let admission = self
            .monitor
            .get()
            .map_or(Admission::Send, |monitor| monitor.admit(now));
        let suitable = ledger
            .machine
            .suitable_batch(weight, admission, now, &mut effects);
        ledger.apply(&mut effects, &mut None, agenda);
        suitable.unwrap_or_else(|| {
            *known = None;
            let (limits, capacity) = (
                self.function.settings.limits(),
                self.function.take_size_hint(),
            );
            let id = ledger.machine.open(limits, admission, capacity, now);
            ledger.open(Batch::new(Arc::clone(self), id), key, capacity);
            id
        })
    }

    #[inline(never)]
    fn greet(
        ledger: &mut Ledger<Self>,
        id: BatchId,
        caller: CallerId,
        now: Instant,
        agenda: &mut Agenda<Self>,
    ) -> Arrival {
        let mut effects = Effects::new();
        let arrival = ledger.machine.greet(id, caller, now, &mut effects);
        ledger.apply(&mut effects, &mut None, agenda);
        arrival
    }

    fn refresh_conditions(&self, ledger: &mut Ledger<Self>, now: Instant, effects: &mut Effects) {
        if let Some(monitor) = self.monitor.get() {
            ledger
                .machine
                .set_conditions(monitor.conditions(), now, effects);
        }
    }

    fn update<R>(
        &self,
        reply: &mut Option<Outcome>,
        decide: impl FnOnce(&mut Event<'_>) -> R,
    ) -> R {
        let _entered = self.key.runtime.enter();
        #[cfg(feature = "testing")]
        let _counting = crate::observe::watch::Counting::begin();
        let mut agenda = Agenda::new();
        let decision = {
            let ledger = &mut *self.ledger.lock();
            // Read under the lock, or a time from before a timer fired would look like a shutdown.
            let (now, mut effects) = (rt::now(), Effects::new());
            self.refresh_conditions(ledger, now, &mut effects);
            let mut event = Event {
                ledger,
                now,
                effects,
                reply,
                agenda: &mut agenda,
            };
            let decision = decide(&mut event);
            event
                .ledger
                .apply(&mut event.effects, event.reply, event.agenda);
            decision
        };
        self.carry_out(&mut agenda);
        decision
    }

    pub(super) fn carry_out(&self, agenda: &mut Agenda<Self>) {
        for chore in agenda.chores.drain(..) {
            match chore {
                Chore::Wake(waker) => waker.wake(),
                Chore::Discard(waker) => drop(waker),
                Chore::FreeSlot(batch, slot) => batch.free_slot(slot),
                Chore::Cancel(task) => drop(task),
                Chore::StartTimer(batch, at) => batch.start_timer(at),
                Chore::CheckStall(batch, suspicion) => {
                    self.key.runtime.after_ready_tasks(move || {
                        let has_backlog = batch.partition.key.runtime.has_backlog();
                        batch.tell(|machine, id, now, effects| {
                            machine.judge(id, suspicion, has_backlog, now, effects)
                        });
                    })
                }
                Chore::Dismiss(Entry {
                    batch,
                    wakers,
                    alarm,
                    slot,
                    task,
                }) => {
                    drop((alarm, task));
                    batch.free_slot(slot);
                    wakers.into_iter().flatten().for_each(Waker::wake);
                }
                Chore::Retire => self.function.partitions.remove(self),
            }
        }
        let telemetry = &self.function.telemetry;
        for news in agenda.news.drain(..) {
            match news {
                News::Trouble(batch, trouble) => {
                    report::trouble(telemetry, &batch, trouble, rt::now())
                }
                News::Lesson(lesson, batch_time) => self.learn(lesson, batch_time),
                News::Ended(batch, tally, change) => {
                    report::ended(telemetry, &batch, &tally, change);
                    self.function.note_sharing(tally.calls);
                }
            }
        }
    }

    fn learn(&self, lesson: Lesson, batch_time: Option<Duration>) {
        match lesson {
            Lesson::Answered if self.monitor.get().is_none() => {}
            // These callers have asked for an error, so no body should take their batch's place.
            Lesson::Late { .. } | Lesson::Outrun { .. } | Lesson::Hung { .. } if self.function.options.on_timeout => {}
            _ => {
                if self.monitor().learn(lesson, batch_time) {
                    self.update(&mut None, |_| ());
                }
            }
        }
    }
}

/// The events about one batch. Each does nothing once the batch has ended, so that it can touch
/// nothing of a newer one with its id.
impl Batch {
    /// `slot` is taken if the batch starts with it.
    pub(super) fn poll(&self, caller: CallerId, waker: &Waker, slot: &mut Option<Slot>) -> Step {
        self.ask(
            caller,
            waker,
            |Event {
                 ledger,
                 now,
                 effects,
                 ..
             }| {
                let step = ledger
                    .machine
                    .poll(self.id, caller, slot.is_some(), *now, effects);
                if matches!(step, Step::Start(..)) {
                    let held = &mut ledger.entry(self.id).slot;
                    *held = held.take().or_else(|| slot.take());
                }
                step
            },
        )
    }

    pub(super) fn refused(&self, caller: CallerId, is_queued: bool, waker: &Waker) -> Step {
        self.ask(
            caller,
            waker,
            |Event {
                 ledger,
                 now,
                 effects,
                 ..
             }| {
                ledger
                    .machine
                    .refused(self.id, caller, is_queued, *now, effects)
            },
        )
    }

    pub(super) fn pause(&self, runner: CallerId, attempt: AttemptId) -> Step {
        let step =
            self.tell(|machine, id, now, effects| machine.pause(id, runner, attempt, now, effects));
        step.unwrap_or(Step::Collect)
    }

    pub(super) fn detach(&self, attempt: AttemptId, task: Task) {
        let mut task = Some(task);
        self.event(
            &mut None,
            |Event {
                 ledger,
                 now,
                 effects,
                 ..
             }| {
                if ledger.machine.detach(self.id, attempt, *now, effects) {
                    std::mem::swap(&mut ledger.entry(self.id).task, &mut task);
                }
            },
        );
    }

    /// Whether the batch was still waiting for it. `runner` goes on by itself, so it is not woken:
    /// in a `FuturesUnordered` that would put it ahead of the others for whatever it awaits next.
    pub(super) fn finish(
        &self,
        attempt: AttemptId,
        runner: Option<CallerId>,
        outcome: Outcome,
        answers_nobody: bool,
    ) -> bool {
        let finished = self.event(&mut Some(outcome), |event| {
            runner
                .into_iter()
                .for_each(|runner| event.forget_waker(self.id, runner));
            let Event {
                ledger,
                now,
                effects,
                reply,
                ..
            } = event;
            match reply {
                Some(Outcome::Failed(cause)) => ledger
                    .machine
                    .failed(self.id, attempt, *cause, *now, effects),
                _ => ledger
                    .machine
                    .replied(self.id, answers_nobody, *now, effects),
            }
        });
        finished.is_some()
    }

    /// Whether the caller was still in this batch.
    pub(super) fn leave(&self, caller: CallerId) -> bool {
        let left = self.event(&mut None, |event| {
            event.forget_waker(self.id, caller);
            event
                .ledger
                .machine
                .leave(self.id, caller, event.now, &mut event.effects);
        });
        left.is_some()
    }

    /// The waker for the batch future. Its wakes pass through the machine, which can thus tell a
    /// runner that waits for the backend from one that was woken and is not being polled.
    pub(super) fn runner_waker(self: &Arc<Self>) -> Waker {
        self.relay(Machine::backend_woke)
    }

    /// Takes a slot under `max_concurrent_batches`, or queues for one. The machine gives it back in
    /// every case, so it never lapses.
    pub(super) fn take_slot(self: &Arc<Self>, limit: usize) -> Option<Slot> {
        let Partition { function, key, .. } = &*self.partition;
        let place = self
            .place
            .get_or_init(|| function.batch_gates.place(&key.runtime));
        place.enter(limit, &self.relay(Machine::slot_offered))
    }

    fn free_slot(&self, slot: Option<Slot>) {
        if let Some(place) = self.place.get() {
            place.withdraw();
        }
        drop(slot);
    }

    fn start_timer(self: &Arc<Self>, at: Instant) {
        let Some(timer) = Timer::start(at, &Waker::from(Arc::clone(self))) else {
            return self.ring(Some(at));
        };
        let mut ledger = self.partition.ledger.lock();
        let unwanted = match self.end.get() {
            None => ledger.entry(self.id).alarm.install(at, timer),
            Some(_) => Some(timer),
        };
        drop((ledger, unwanted));
    }

    fn ring(&self, unstarted: Option<Instant>) {
        self.event(
            &mut None,
            |Event {
                 ledger,
                 now,
                 effects,
                 ..
             }| {
                match ledger.entry(self.id).alarm.ring(*now, unstarted) {
                    Ok(()) => ledger.machine.alarm_rang(self.id, *now, effects),
                    Err(_) => ledger.machine.runtime_gone(self.id, *now, effects),
                }
            },
        );
    }

    fn relay(self: &Arc<Self>, event: Signal) -> Waker {
        let batch = Arc::downgrade(self);
        Waker::from(Arc::new(Relay { batch, event }))
    }

    /// An event from a caller that is being polled, which is told its next step.
    fn ask(
        &self,
        caller: CallerId,
        waker: &Waker,
        decide: impl FnOnce(&mut Event<'_>) -> Step,
    ) -> Step {
        let step = self.event(&mut None, |event| {
            let step = decide(event);
            // It needs no wake for what it has just brought about.
            let old = event.ledger.set_waker(self.id, caller, None);
            event
                .ledger
                .apply(&mut event.effects, event.reply, event.agenda);
            let (kept, discarded) = match (&step, old) {
                (Step::Yield | Step::Collect, old) => (None, old),
                (_, Some(old)) if old.will_wake(waker) => (Some(old), None),
                (_, old) => (Some(waker.clone()), old),
            };
            if kept.is_some() {
                event.ledger.set_waker(self.id, caller, kept);
            }
            event.agenda.chores.extend(discarded.map(Chore::Discard));
            step
        });
        step.unwrap_or(Step::Collect)
    }

    fn tell<R>(
        &self,
        event: impl FnOnce(&mut Machine, BatchId, Instant, &mut Effects) -> R,
    ) -> Option<R> {
        self.event(
            &mut None,
            |Event {
                 ledger,
                 now,
                 effects,
                 ..
             }| event(&mut ledger.machine, self.id, *now, effects),
        )
    }

    fn event<R>(
        &self,
        reply: &mut Option<Outcome>,
        decide: impl FnOnce(&mut Event<'_>) -> R,
    ) -> Option<R> {
        self.partition.update(reply, |event| {
            self.end.get().is_none().then(|| decide(event))
        })
    }
}

impl Event<'_> {
    fn forget_waker(&mut self, id: BatchId, caller: CallerId) {
        let waker = self.ledger.set_waker(id, caller, None);
        self.agenda.chores.extend(waker.map(Chore::Discard));
    }
}

/// The batch is the waker of its own timer.
impl Wake for Batch {
    fn wake(self: Arc<Self>) {
        self.ring(None);
    }
}

type Signal = fn(&mut Machine, BatchId, Instant, &mut Effects);

/// Turns a wake into an event.
struct Relay {
    /// Weak, because a pooled connection keeps its last waker and would keep the answers with it.
    batch: Weak<Batch>,
    event: Signal,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(batch) = self.batch.upgrade() {
            batch.tell(self.event);
        }
    }
}
