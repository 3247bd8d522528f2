//! The calls that may share a batch: one function, one runtime, one scope.
//!
//! Each event takes the lock, lets the machine decide, and does the chores after unlocking.

mod events;
mod join;

use std::ptr;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

pub(super) use self::join::Joined;
use super::batch::{self, Outcome};
use super::buffer;
use super::ledger::{Agenda, Chore, Entry, Ledger, News};
use super::machine::{Effects, Machine};
use super::report;
use crate::erased::Part;
use crate::function::{self, PartitionKey};
use crate::limit::{Lesson, Monitor};
use crate::rt::{self, Mutex, RuntimeId};

/// The state of a function under `#[request_collapser]`.
pub type Function = function::Function<Partition>;
pub(super) type Batch = batch::Batch<Partition>;
pub(super) type Buffer = buffer::Buffer<Partition>;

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
        self.ledger.lock().waiting()
    }

    fn stop_resting(&self) {
        let mut ledger = self.ledger.lock();
        // One that has never had a batch is about to get its first.
        ledger.is_retired |= ledger.machine.is_empty() && ledger.has_had_a_batch();
        if ledger.is_retired {
            drop(ledger);
            self.function.partitions.remove(self);
        }
    }
}

/// One event's view of the locked partition.
struct Event<'a> {
    ledger: &'a mut Ledger<Partition>,
    now: Instant,
    /// What the batch function returned, until a batch takes it.
    reply: &'a mut Option<Outcome>,
    agenda: &'a mut Agenda<Partition>,
}

impl Event<'_> {
    #[inline]
    fn apply_effects(&mut self) {
        self.ledger.apply(self.agenda, self.reply);
    }
}

impl Partition {
    pub(super) fn new(function: &'static Function, key: PartitionKey) -> Arc<Self> {
        let monitor = function.monitors().existing_monitor(key.fingerprint);
        Arc::new(Self {
            ledger: Mutex::new(Ledger::new(Machine::new(function.options.share_in_flight))),
            key,
            function,
            monitor: monitor.map(OnceLock::from).unwrap_or_default(),
        })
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

    #[inline]
    fn refresh_conditions(&self, ledger: &mut Ledger<Self>, now: Instant, effects: &mut Effects) {
        if let Some(monitor) = self.monitor.get() {
            ledger
                .machine
                .set_conditions(monitor.conditions(), now, effects);
        }
    }

    /// Its last batch has ended. It rests if it can be kept at no cost, and otherwise retires.
    fn fall_idle(&self, ledger: &mut Ledger<Self>, agenda: &mut Agenda<Self>) {
        // Only a new partition looks for its scope's monitor.
        let has_had_trouble = self.monitor.get().is_some() || self.function.monitors().has_any();
        ledger.spare_calls = Vec::new();
        if !has_had_trouble && !ledger.has_grown() && self.function.partitions.lets_rest(&self.key)
        {
            ledger.machine.forget();
        } else {
            ledger.is_retired = true;
            agenda.chores.push(Chore::Retire);
        }
    }
}

/// The way of every event. `self` is the batch that it came by.
impl Batch {
    fn update<R>(
        &self,
        reply: &mut Option<Outcome>,
        decide: impl FnOnce(&mut Event<'_>) -> R,
    ) -> R {
        let (partition, _entered) = (&*self.partition, self.runtime.enter());
        #[cfg(feature = "testing")]
        let _counting = crate::observe::watch::Counting::begin();
        let mut agenda = Agenda::new();
        let decision = {
            let ledger = &mut *partition.ledger.lock();
            // Read under the lock, or a time from before a timer fired would look like a shutdown.
            let now = rt::now();
            partition.refresh_conditions(ledger, now, &mut agenda.effects);
            let mut event = Event {
                ledger,
                now,
                reply,
                agenda: &mut agenda,
            };
            let decision = decide(&mut event);
            event.apply_effects();
            if let Some(tally) = &agenda.effects.tally {
                let is_idle = ledger.machine.is_empty();
                partition
                    .function
                    .forecast
                    .note_ended_batch(is_idle && tally.calls == 1);
                if is_idle {
                    partition.fall_idle(ledger, &mut agenda);
                }
            }
            decision
        };
        self.carry_out(&mut agenda);
        decision
    }

    /// Wakes come first, and the application's subscriber and recorder last.
    #[inline]
    pub(super) fn carry_out(&self, agenda: &mut Agenda<Partition>) {
        if let Some(entry) = &mut agenda.ended {
            dismiss(entry);
        }
        if !agenda.chores.is_empty() {
            self.do_chores(agenda);
        }
        if !agenda.news.is_empty() {
            self.spread_news(agenda);
        }
        if let Some(tally) = &agenda.effects.tally {
            report::ended(&self.partition.function.telemetry, self, tally);
            self.partition.function.note_sharing(tally.calls);
        }
    }

    fn do_chores(&self, agenda: &mut Agenda<Partition>) {
        for chore in agenda.chores.drain(..) {
            match chore {
                Chore::Wake(waker) => waker.wake(),
                Chore::FreeSlot(batch, slot) => {
                    batch.free_slot(slot);
                    // A caller on another thread may have queued it again since the decision.
                    batch.tell(Machine::slot_offered);
                }
                Chore::Cancel(task) => drop(task),
                Chore::StartTimer(batch, at) => batch.start_timer(at),
                Chore::CheckStall(batch, suspicion) => batch.check_stall(suspicion),
                Chore::Retire => self.partition.function.partitions.remove(&self.partition),
            }
        }
    }

    fn spread_news(&self, agenda: &mut Agenda<Partition>) {
        let telemetry = &self.partition.function.telemetry;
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
        let is_lateness = matches!(
            lesson,
            Lesson::Late { .. } | Lesson::Outrun { .. } | Lesson::Hung { .. }
        );
        // These callers have asked for an error, so no body should take their batch's place.
        if is_lateness && self.partition.function.options.on_timeout {
            return;
        }
        if self.monitor().learn(lesson, batch_time) {
            self.update(&mut None, |_| ());
        }
    }

    /// That of its scope, which has one from now on.
    pub(super) fn monitor(&self) -> &Arc<Monitor> {
        let partition = &*self.partition;
        if let Some(monitor) = partition.monitor.get() {
            return monitor;
        }
        let monitor = partition
            .function
            .monitors()
            .monitor(partition.key.fingerprint, &self.runtime);
        let monitor = partition.monitor.get_or_init(|| monitor);
        // At rest it would keep the monitor, and with it the runtime, for good.
        function::Partition::stop_resting(partition);
        monitor
    }
}

/// Frees what an ended batch held, and wakes its callers.
fn dismiss(entry: &mut Entry<Partition>) {
    drop((entry.alarm.clear(), entry.task.take()));
    entry.batch.free_slot(entry.slot.take());
    entry
        .wakers
        .iter_mut()
        .filter_map(Option::take)
        .for_each(Waker::wake);
}
