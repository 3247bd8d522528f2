//! How a call joins a batch. This is the one thing that every call does under the lock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::{Batch, Partition};
use crate::limit::Admission;
use crate::read::keys::{KeyHash, NewKey};
use crate::read::ledger::{Agenda, Ledger};
use crate::read::machine::{Arrival, BatchId, CallerId, Effects, KeyIndex};
use crate::rt;

/// A call on its way into a batch. What the batch does not take stays with the call.
pub(in crate::read) struct Newcomer<'a> {
    pub(in crate::read) hash: KeyHash,
    pub(in crate::read) key: &'a mut dyn NewKey,
    pub(in crate::read) weight: usize,
    pub(in crate::read) waker: Option<Waker>,
}

/// Where a newcomer was put.
pub(in crate::read) struct Joined {
    /// `None` if it is the batch that the newcomer already held.
    pub(in crate::read) batch: Option<Arc<Batch>>,
    pub(in crate::read) caller: CallerId,
    pub(in crate::read) key: KeyIndex,
    pub(in crate::read) arrival: Arrival,
}

impl Partition {
    /// `None` if the partition has retired. The caller sees to `agenda`, which most calls leave empty.
    #[inline]
    pub(in crate::read) fn join(
        self: &Arc<Self>,
        newcomer: &mut Newcomer<'_>,
        held: Option<&Arc<Batch>>,
        agenda: &mut Option<Agenda<Self>>,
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
                    let agenda = agenda.get_or_insert_with(Agenda::new);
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
            true => {
                let agenda = agenda.get_or_insert_with(Agenda::new);
                Self::greet(ledger, id, caller, now.unwrap_or_else(rt::now), agenda)
            }
            false => Arrival::Wait,
        };
        let entry = ledger.entry(id);
        entry.set_waker(caller, newcomer.waker.take_if(|_| arrival == Arrival::Wait));
        let batch = &entry.batch;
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
        let mut effects = Effects::default();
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
            ledger
                .machine
                .set_queued_tasks(self.key.runtime.queued_tasks());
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
        let mut effects = Effects::default();
        let arrival = ledger.machine.greet(id, caller, now, &mut effects);
        ledger.apply(&mut effects, &mut None, agenda);
        arrival
    }
}
