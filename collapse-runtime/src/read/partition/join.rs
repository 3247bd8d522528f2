//! How a call joins a batch. Most calls do nothing else under the lock.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use super::{Batch, Function, Partition};
use crate::config::Limits;
use crate::limit::Monitor;
use crate::read::buffer::MANY_CALLS;
use crate::read::keys::{NewKey, Newcomer};
use crate::read::ledger::{Agenda, Ledger};
use crate::read::machine::{Arrival, BatchId, CallerId, KeyIndex, Pacing};
use crate::rt;

/// Where a newcomer was put.
pub(in crate::read) struct Joined {
    pub(in crate::read) batch: Arc<Batch>,
    pub(in crate::read) caller: CallerId,
    pub(in crate::read) arrival: Arrival,
    /// The next calls can go into the batch's buffer.
    pub(in crate::read) is_buffering: bool,
}

impl Partition {
    /// `None` if the partition has retired. The caller sees to `agenda`, which most calls leave empty.
    #[inline]
    pub(in crate::read) fn join(
        self: &Arc<Self>,
        newcomer: &mut Newcomer<'_>,
        agenda: &mut Option<Agenda<Self>>,
    ) -> Option<Joined> {
        let ledger = &mut *self.ledger.lock();
        if ledger.is_retired {
            return None;
        }
        if let Some((id, _)) = ledger.buffering {
            let batch = &ledger.entry(id).batch;
            if let Some(caller) = batch.buffer.add(newcomer) {
                return Some(Joined {
                    batch: Arc::clone(batch),
                    caller,
                    arrival: Arrival::Wait,
                    is_buffering: true,
                });
            }
            // Its calls came before this one.
            ledger.merge_buffer(id, agenda.get_or_insert_with(Agenda::new));
        }
        Some(self.seat(ledger, newcomer, agenda))
    }

    #[inline]
    fn seat(
        self: &Arc<Self>,
        ledger: &mut Ledger<Self>,
        newcomer: &mut Newcomer<'_>,
        agenda: &mut Option<Agenda<Self>>,
    ) -> Joined {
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
        let batch = Arc::clone(&entry.batch);
        // It began as the function's size hint, and has grown with the batch.
        let expected = entry.wakers.capacity();
        if expected > MANY_CALLS && newcomer.weight == 0 && ledger.listed_keys.is_empty() {
            let ids = ledger.machine.routine_ids(id);
            if ids.len() > MANY_CALLS {
                ledger.buffering = Some((id, ids.start));
                batch.buffer.open(ids);
            }
        }
        Joined {
            batch,
            caller,
            arrival,
            is_buffering: ledger.buffering.is_some(),
        }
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
        self.refresh_conditions(ledger, now, &mut agenda.effects);
        let admission = self.link.admit(now);
        let suitable = ledger
            .machine
            .suitable_batch(weight, admission, now, &mut agenda.effects);
        ledger.apply(agenda, &mut None);
        suitable.unwrap_or_else(|| {
            *known = None;
            let mut limits = limits(self.function, &self.link.monitor);
            if is_free_to_overlap(self.function, &limits) {
                self.link.monitor.adjust(&mut limits, now);
            }
            let hint = self.function.size_hint.take();
            let capacity = hint.max(mem::take(&mut ledger.last_size));
            let calls_come_alone = self.function.streak.expects_no_company();
            ledger
                .machine
                .expect(self.link.runtime.census(), calls_come_alone);
            ledger.machine.set_pacing(pacing(self.function));
            let id = ledger.machine.open(limits, admission, capacity, now);
            let batch = Batch::new(Arc::clone(self), id, now + limits.max_wait);
            ledger.open(batch, key, capacity);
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
        let arrival = ledger.machine.greet(id, caller, now, &mut agenda.effects);
        ledger.apply(agenda, &mut None);
        arrival
    }
}

/// The settings for a new batch. A body is at least as quick as a batch of one key, so lone calls
/// come to run theirs, unless the user has written anything about batches that a body would bypass.
pub(in crate::read) fn limits(function: &Function, monitor: &Monitor) -> Limits {
    let (settings, options) = (&function.settings, function.options);
    let mut limits = settings.limits();
    let is_free_to_choose = !options.always_batches
        && limits.window.is_none()
        && limits.max_concurrent_batches.is_none()
        && settings.max_concurrent_fallbacks().is_none();
    if pacing(function) != Pacing::None {
        // Bodies would be more requests, and their errors would ask for no pause.
        limits.min_batch_size = None;
    } else if is_free_to_choose && monitor.has_sent_enough_lone_batches() {
        limits.min_batch_size.get_or_insert(2);
    }
    limits
}

/// More batches would go against anything that the user has written about their size or number.
fn is_free_to_overlap(function: &Function, limits: &Limits) -> bool {
    function.settings.max_batch_size().is_none()
        && limits.min_batch_size <= Some(2)
        && limits.window.is_none()
        && limits.max_concurrent_batches.is_none()
        && pacing(function) == Pacing::None
}

fn pacing(function: &Function) -> Pacing {
    match function.settings.max_requests_per_second() {
        Some(_) => Pacing::Rate,
        None if function.options.retry_after => Pacing::Pauses,
        None => Pacing::None,
    }
}
