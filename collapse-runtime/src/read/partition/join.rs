//! How a call joins a batch. Most calls do nothing else under the lock.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use super::{Batch, Buffer, Function, Partition};
use crate::config::Limits;
use crate::limit::Monitor;
use crate::read::buffer::{Buffers, CallNumber, MANY_CALLS};
use crate::read::keys::{NewKey, Newcomer};
use crate::read::ledger::{Agenda, Ledger};
use crate::read::machine::{Arrival, BatchId, CallerId, KeyIndex, Pacing};
use crate::rt::{self, Runtime};

/// Where a newcomer was put.
pub(in crate::read) enum Joined {
    Seated {
        batch: Arc<Batch>,
        caller: CallerId,
        key: KeyIndex,
        arrival: Arrival,
    },
    Buffered(Arc<Buffer>, CallNumber),
}

impl Partition {
    /// `None` if the partition has retired. The caller sees to `agenda`, which most calls leave empty.
    /// A thread `is_regular` if its last calls were to this partition too.
    #[inline]
    pub(in crate::read) fn join(
        self: &Arc<Self>,
        newcomer: &mut Newcomer<'_>,
        is_regular: bool,
        agenda: &mut Option<Agenda<Self>>,
    ) -> Option<Joined> {
        let ledger = &mut *self.ledger.lock();
        if ledger.is_retired {
            return None;
        }
        if ledger.buffers.is_some() {
            if let Some(joined) = Self::join_buffer(ledger, newcomer, is_regular, agenda) {
                return Some(joined);
            }
        }
        Some(self.seat(ledger, newcomer, is_regular, agenda))
    }

    /// If the buffers cannot take the newcomer, their calls are merged, since they came before it.
    #[inline(never)]
    fn join_buffer(
        ledger: &mut Ledger<Self>,
        newcomer: &mut Newcomer<'_>,
        is_regular: bool,
        agenda: &mut Option<Agenda<Self>>,
    ) -> Option<Joined> {
        let id = ledger.buffers.as_ref()?.0;
        let batch = Arc::clone(&ledger.entry(id).batch);
        let (_, buffers) = ledger.buffers.as_mut()?;
        if !buffers.is_full() && newcomer.weight == 0 {
            let buffer = buffers.choose(&batch, newcomer.key, is_regular, &mut ledger.spare_calls);
            if let Some(number) = buffer.add(newcomer) {
                return Some(Joined::Buffered(Arc::clone(buffer), number));
            }
        }
        ledger.merge_buffers(id, agenda.get_or_insert_with(Agenda::new));
        None
    }

    #[inline(never)]
    fn open_buffers(ledger: &mut Ledger<Self>, id: BatchId, expected: usize) {
        let room = ledger.machine.routine_room(id);
        if room > MANY_CALLS && ledger.listed_keys.is_empty() {
            let workers = ledger.entry(id).batch.runtime.census().workers;
            ledger.buffers = Some((id, Buffers::new(room, expected, workers)));
        }
    }

    #[inline]
    fn seat(
        self: &Arc<Self>,
        ledger: &mut Ledger<Self>,
        newcomer: &mut Newcomer<'_>,
        is_regular: bool,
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
        if expected > MANY_CALLS && is_regular && newcomer.weight == 0 {
            Self::open_buffers(ledger, id, expected);
        }
        Joined::Seated {
            batch,
            caller,
            key,
            arrival,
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
        let admission = self.monitor.admit(self.key.fingerprint, now);
        let suitable = ledger
            .machine
            .suitable_batch(weight, admission, now, &mut agenda.effects);
        ledger.apply(agenda, &mut None);
        suitable.unwrap_or_else(|| {
            *known = None;
            let (limits, hint) = (
                limits(self.function, &self.monitor),
                self.function.size_hint.take(),
            );
            let capacity = hint.max(mem::take(&mut ledger.last_size));
            let runtime = Runtime::current().expect("the caller has found a runtime");
            let calls_come_alone = self.function.streak.expects_no_company();
            ledger.machine.expect(runtime.census(), calls_come_alone);
            ledger.machine.set_pacing(pacing(self.function));
            let id = ledger.machine.open(limits, admission, capacity, now);
            let batch = Batch::new(Arc::clone(self), runtime, id, now + limits.max_wait);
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

fn pacing(function: &Function) -> Pacing {
    match function.settings.max_requests_per_second() {
        Some(_) => Pacing::Rate,
        None if function.options.retry_after => Pacing::Pauses,
        None => Pacing::None,
    }
}
