//! The calls that may share a batch: one function, one runtime, one scope.
//!
//! Each event takes the lock, lets the machine decide, and does the chores after unlocking.

mod events;
mod join;

use std::ptr;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

pub(super) use self::join::Newcomer;
use super::batch::{self, Outcome};
use super::ledger::{Agenda, Chore, Ledger, News, Remains};
use super::machine::{Effects, Machine};
use super::report;
use crate::erased::Part;
use crate::function::{self, PartitionKey};
use crate::limit::{Lesson, Monitor};
use crate::rt::{self, Mutex, RuntimeId};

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

/// One event's view of the locked partition.
struct Event<'a> {
    ledger: &'a mut Ledger<Partition>,
    now: Instant,
    effects: Effects,
    /// What the batch function returned, until a batch takes it.
    reply: &'a mut Option<Outcome>,
    agenda: &'a mut Agenda<Partition>,
}

impl Event<'_> {
    /// Dropping a waker may run foreign code, so it waits for the unlocking.
    fn discard(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.agenda.chores.push(Chore::Discard(waker));
        }
    }

    fn apply_effects(&mut self) {
        self.ledger
            .apply(&mut self.effects, self.reply, self.agenda);
    }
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

    #[inline]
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
            let now = rt::now();
            let mut event = Event {
                ledger,
                now,
                effects: Effects::default(),
                reply,
                agenda: &mut agenda,
            };
            self.refresh_conditions(event.ledger, now, &mut event.effects);
            let decision = decide(&mut event);
            event.apply_effects();
            decision
        };
        self.carry_out(&mut agenda);
        decision
    }

    #[inline]
    pub(super) fn carry_out(&self, agenda: &mut Agenda<Self>) {
        if let Some(remains) = &mut agenda.remains {
            self.dismiss(remains);
        }
        if !agenda.chores.is_empty() {
            self.do_chores(agenda);
        }
        if !agenda.news.is_empty() {
            self.spread_news(agenda);
        }
        if let Some(Remains { entry, tally, backlog_change, .. }) = &agenda.remains {
            report::ended(&self.function.telemetry, &entry.batch, tally, *backlog_change);
            self.function.note_sharing(tally.calls);
        }
    }

    /// Frees what an ended batch held, and wakes its callers.
    fn dismiss(&self, remains: &mut Remains<Self>) {
        let entry = &mut remains.entry;
        drop((entry.alarm.clear(), entry.task.take()));
        entry.batch.free_slot(entry.slot.take());
        entry.wakers.iter_mut().filter_map(Option::take).for_each(Waker::wake);
        if remains.retires {
            self.function.partitions.remove(self);
        }
    }

    fn do_chores(&self, agenda: &mut Agenda<Self>) {
        for chore in agenda.chores.drain(..) {
            match chore {
                Chore::Wake(waker) => waker.wake(),
                Chore::Discard(waker) => drop(waker),
                Chore::FreeSlot(batch, slot) => {
                    batch.free_slot(slot);
                    // A caller on another thread may have queued it again since the decision.
                    batch.tell(Machine::slot_offered);
                }
                Chore::Cancel(task) => drop(task),
                Chore::StartTimer(batch, at) => batch.start_timer(at),
                Chore::CheckStall(batch, suspicion) => batch.check_stall(suspicion),
            }
        }
    }

    fn spread_news(&self, agenda: &mut Agenda<Self>) {
        let telemetry = &self.function.telemetry;
        for news in agenda.news.drain(..) {
            match news {
                News::Trouble(batch, trouble) => {
                    report::trouble(telemetry, &batch, trouble, rt::now())
                }
                News::Lesson(lesson, batch_time) => self.learn(lesson, batch_time),
            }
        }
    }

    fn learn(&self, lesson: Lesson, batch_time: Option<Duration>) {
        match lesson {
            // These callers have asked for an error, so no body should take their batch's place.
            Lesson::Late { .. } | Lesson::Outrun { .. } | Lesson::Hung { .. }
                if self.function.options.on_timeout => {}
            _ => {
                if self.monitor().learn(lesson, batch_time) {
                    self.update(&mut None, |_| ());
                }
            }
        }
    }
}
