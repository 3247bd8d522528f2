//! A first-come, first-served limit on concurrent batches or fallbacks.
//!
//! A semaphore would not do. It hands a permit to a waiter that may never be polled again, and a
//! holder that hangs, or that waits for a second permit, keeps it for ever. Here both lapse.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::time::Instant;

use crate::rt::Alarm;
use crate::rt::Mutex;
use crate::rt::{self, Runtime, RuntimeId, Timer};

/// How long a free slot waits for the woken caller before the next in line is woken too.
const OFFER: Duration = Duration::from_millis(1);

/// A function's gates, one for each runtime that is using it. Lapses need a clock and a timer,
/// and another runtime's may be paused, idle or gone.
#[derive(Default)]
pub(super) struct Gates(Mutex<Vec<(RuntimeId, Weak<Gate>)>>);

impl Gates {
    /// A place at the end of the line. It queues only once it is refused.
    pub(super) fn place(&self, runtime: &Runtime) -> Place {
        let gate = self.gate(runtime);
        let turn = gate.line.lock().next_number();
        Place { gate, turn }
    }

    fn gate(&self, runtime: &Runtime) -> Arc<Gate> {
        let mut gates = self.0.lock();
        gates.retain(|(_, gate)| gate.strong_count() > 0);
        let mut existing = gates.iter().filter(|(id, _)| *id == runtime.id());
        existing
            .find_map(|(_, gate)| gate.upgrade())
            .unwrap_or_else(|| {
                let gate = Arc::new(Gate {
                    runtime: runtime.clone(),
                    line: Mutex::default(),
                });
                gates.push((runtime.id(), Arc::downgrade(&gate)));
                gate
            })
    }
}

/// Seniority at a gate: lower turns go first, however often they are refused.
pub(super) struct Place {
    gate: Arc<Gate>,
    turn: u64,
}

impl Place {
    /// Takes a slot for at most `lease`, or arranges for `waker` to be woken when one is free.
    pub(super) fn try_enter(&self, limit: usize, lease: Duration, waker: &Waker) -> Option<Permit> {
        let (holder, _old_waker) = self.gate.update(|line, now| {
            line.limit = limit;
            let old_waker = line.withdraw(self.turn);
            if !line.has_room_for(self.turn) {
                line.queue.insert(self.turn, waker.clone());
                return (None, old_waker);
            }
            let holder = (now + lease, line.next_number());
            line.holders.insert(holder);
            (Some(holder), old_waker)
        });
        holder.map(|holder| Permit {
            gate: Arc::clone(&self.gate),
            holder,
        })
    }

    pub(super) fn withdraw(&self) {
        self.gate.update(|line, _| line.withdraw(self.turn));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.withdraw();
    }
}

pub(super) struct Permit {
    gate: Arc<Gate>,
    holder: (Instant, u64),
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.gate
            .update(|line, _| line.holders.remove(&self.holder));
    }
}

struct Gate {
    runtime: Runtime,
    line: Mutex<Line>,
}

impl Gate {
    fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut Line, Instant) -> R) -> R {
        let _entered = self.runtime.enter();
        let mut line = self.line.lock();
        let now = rt::now();
        line.expire(now);
        let result = change(&mut line, now);
        let offered = line.make_offers(now);
        let next_alarm = line.next_alarm();
        let idle_timer = next_alarm.is_none().then(|| line.alarm.clear());
        let start_at = next_alarm.filter(|at| line.alarm.advance_to(*at));
        drop(line);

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
                let unwanted = self.line.lock().alarm.install(at, timer);
                drop(unwanted);
            }
            None => self.ring(Some(at)),
        }
    }

    fn ring(self: &Arc<Self>, unstarted: Option<Instant>) {
        self.update(|line, now| line.is_broken |= line.alarm.ring(now, unstarted).is_err());
    }
}

/// The gate is the waker of its own timer, which runs only while somebody queues.
impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.ring(None);
    }
}

#[derive(Default)]
struct Line {
    limit: usize,
    numbers_given: u64,
    /// The slots in use, by when they lapse.
    holders: BTreeSet<(Instant, u64)>,
    /// Turns that were woken for a free slot. One whose offer lapses asks again when polled.
    offers: BTreeSet<u64>,
    offers_lapse: Option<Instant>,
    /// Not empty only while holders and offers fill the limit.
    queue: BTreeMap<u64, Waker>,
    alarm: Alarm,
    /// The runtime has shut down. With no timer to end a wait, nobody is made to wait.
    is_broken: bool,
}

impl Line {
    fn next_number(&mut self) -> u64 {
        self.numbers_given += 1;
        self.numbers_given
    }

    fn withdraw(&mut self, turn: u64) -> Option<Waker> {
        self.offers.remove(&turn);
        self.queue.remove(&turn)
    }

    /// Only seniors count, so a caller that comes late for its offer takes a junior's.
    fn has_room_for(&self, turn: u64) -> bool {
        let free = self.limit.saturating_sub(self.holders.len());
        let is_uncontested = self.offers.len() + self.queue.len() < free;
        let queued_seniors = self.queue.range(..turn).map(|(turn, _)| turn);
        let seniors = self.offers.range(..turn).chain(queued_seniors);
        self.is_broken || is_uncontested || seniors.take(free).count() < free
    }

    fn expire(&mut self, now: Instant) {
        while self.holders.first().is_some_and(|(lapse, _)| *lapse <= now) {
            self.holders.pop_first();
        }
        if self.offers_lapse.is_some_and(|lapse| lapse <= now) {
            self.offers.clear();
        }
    }

    fn make_offers(&mut self, now: Instant) -> Vec<Waker> {
        if self.is_broken {
            return mem::take(&mut self.queue).into_values().collect();
        }
        if self.offers.is_empty() {
            self.offers_lapse = None;
        }
        let mut offered = Vec::new();
        while self.holders.len() + self.offers.len() < self.limit
            && let Some((turn, waker)) = self.queue.pop_first()
        {
            self.offers.insert(turn);
            self.offers_lapse.get_or_insert(now + OFFER);
            offered.push(waker);
        }
        offered
    }

    fn next_alarm(&self) -> Option<Instant> {
        if self.queue.is_empty() {
            return None;
        }
        let first_lapse = self.holders.first().map(|(lapse, _)| *lapse);
        first_lapse.into_iter().chain(self.offers_lapse).min()
    }
}
