//! The calls that may share a batch: one function, one runtime, one scope.
//!
//! Each event takes the lock, lets the machine decide, and does the chores after unlocking.

mod events;
mod join;

use std::ptr;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

pub(super) use self::join::{Joined, limits};
use super::batch::{self, Outcome};
use super::ledger::{Agenda, Chore, Entry, Ledger};
use super::machine::{Effects, Machine};
use super::report;
use crate::erased::Part;
use crate::function::{self, PartitionKey};
use crate::limit::Link;
use crate::rt::{self, Mutex, RuntimeId};

/// The state of a function under `#[request_collapser]`.
pub type Function = function::Function<Partition>;
pub(super) type Batch = batch::Batch<Partition>;

#[expect(
    missing_debug_implementations,
    reason = "only generated code can name it"
)]
pub struct Partition {
    ledger: Mutex<Ledger<Self>>,
    pub(super) key: PartitionKey,
    pub(super) function: &'static Function,
    pub(super) link: Link,
}

impl function::Partition for Partition {
    fn key(&self) -> &PartitionKey {
        &self.key
    }

    fn waiting(&self) -> usize {
        self.ledger.lock().waiting()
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
        let machine = Machine::new(
            function.options.share_in_flight,
            function.options.on_timeout,
        );
        Arc::new(Self {
            ledger: Mutex::new(Ledger::new(machine)),
            link: function.link(&key),
            key,
            function,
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
        let conditions = match self.function.options.on_timeout {
            true => self.link.exact_conditions(now),
            false => self.link.conditions(now),
        };
        ledger.machine.set_conditions(conditions, now, effects);
    }
}

/// The way of every event. `self` is the batch that it came by.
impl Batch {
    fn update<R>(
        &self,
        reply: &mut Option<Outcome>,
        decide: impl FnOnce(&mut Event<'_>) -> R,
    ) -> R {
        let (partition, _entered) = (&*self.partition, self.link().runtime.enter());
        #[cfg(feature = "testing")]
        let _counting = crate::observe::watch::Counting::begin();
        let mut agenda = Agenda::new();
        let (decision, now) = {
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
                partition.function.streak.note(is_idle && tally.calls == 1);
                if is_idle {
                    ledger.is_retired = true;
                    agenda.chores.push(Chore::Retire);
                }
            }
            (decision, now)
        };
        self.carry_out(&mut agenda);
        if let Some(lesson) = &agenda.effects.lesson {
            partition.link.learn(lesson, now);
        }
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
        for (batch, trouble) in agenda.troubles.drain(..) {
            report::trouble(
                &self.partition.function.telemetry,
                &batch,
                trouble,
                rt::now(),
            );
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

    pub(super) fn link(&self) -> &Link {
        &self.partition.link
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
