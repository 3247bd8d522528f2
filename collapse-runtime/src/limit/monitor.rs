//! One function's controller and gates on one runtime.
//!
//! Runtimes share none of this. Lapses and times need a clock, and another runtime's may be paused or gone.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::gate::{Gate, Place};
use crate::config::{Limits, LiveSettings};
use crate::control::{Controller, LONE_BATCHES, Pauses, ScopeId};
use crate::observe::Telemetry;
use crate::rt::{Mutex, Runtime};

/// The parts of a function that its monitors use.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) settings: &'static LiveSettings,
    pub(crate) telemetry: &'static Telemetry,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum GateFor {
    /// Under `max_concurrent_batches`.
    Batches,
    /// Under `max_concurrent_fallbacks`.
    AllBodies,
    /// Under the controller's limit.
    BodiesOf(ScopeId),
    /// Under `max_requests_per_second`.
    Turns,
    /// For the one body that waits for its turn among the batches.
    Front,
}

/// It does not hold its runtime, which it may outlive.
pub(crate) struct Monitor {
    pub(super) owner: Owner,
    /// No other lock is taken while this one is held.
    pub(super) controller: Mutex<Controller>,
    /// The controller has nothing to say, so that the events of a healthy batch need not take its lock.
    is_calm: AtomicBool,
    lone_batches: AtomicUsize,
    pauses: Mutex<Pauses>,
    /// A gate lives for as long as anybody waits at it or holds one of its slots.
    gates: Mutex<HashMap<GateFor, Weak<Gate>, FixedState>>,
}

impl Monitor {
    pub(super) fn new(owner: Owner) -> Self {
        Self {
            owner,
            controller: Mutex::new(Controller::new()),
            is_calm: AtomicBool::new(true),
            lone_batches: AtomicUsize::new(0),
            pauses: Mutex::default(),
            gates: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    pub(crate) fn adjust(&self, limits: &mut Limits, now: Instant) {
        self.controller.lock().adjust(limits, now);
    }

    pub(crate) fn count_lone_batch(&self) {
        if !self.has_sent_enough_lone_batches() {
            self.lone_batches.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn has_sent_enough_lone_batches(&self) -> bool {
        self.lone_batches.load(Relaxed) >= LONE_BATCHES
    }

    /// The service has asked the scope to send nothing for this long.
    pub(crate) fn pause(&self, scope: ScopeId, pause: Duration, now: Instant) {
        self.pauses.lock().begin(scope, pause, now);
    }

    pub(super) fn end_of_pause(&self, scope: ScopeId, now: Instant) -> Option<Instant> {
        self.pauses.lock().end(scope, now)
    }

    /// A place under `max_concurrent_batches`.
    pub(crate) fn batch_place(&self, runtime: &Runtime) -> Place {
        self.gate(GateFor::Batches, runtime).place()
    }

    /// Makes a change, and reports what follows from it. That may call the application's subscriber
    /// and recorder, so no lock may be held.
    pub(super) fn update<R>(
        &self,
        now: Instant,
        change: impl FnOnce(&mut Controller, Duration) -> R,
    ) -> R {
        let Owner {
            settings,
            telemetry,
        } = self.owner;
        let max_wait = settings.max_wait();
        let mut controller = self.controller.lock();
        let (was_suspended, old_limit) = (controller.suspended_scopes(), controller.shared_limit());
        let result = change(&mut controller, max_wait);
        let (suspended, limit) = (controller.suspended_scopes(), controller.shared_limit());
        let is_calm = controller.is_calm(max_wait, now);
        // Every call reads it, and a write would take it out of their cores' caches.
        if is_calm != self.is_calm.load(Relaxed) {
            self.is_calm.store(is_calm, Relaxed);
        }
        drop(controller);

        if limit != old_limit {
            telemetry.set_fallback_limit(settings.max_concurrent_fallbacks().unwrap_or(limit));
        }
        if suspended != was_suspended {
            telemetry.note_suspensions(suspended as i64 - was_suspended as i64, now);
        }
        result
    }

    pub(super) fn shared_limit(&self) -> usize {
        self.controller.lock().shared_limit()
    }

    pub(super) fn gate(&self, which: GateFor, runtime: &Runtime) -> Arc<Gate> {
        let mut gates = self.gates.lock();
        gates
            .get(&which)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                // Newest first only where the user has written no limit, and so was promised no order.
                let gate = Gate::new(runtime, matches!(which, GateFor::BodiesOf(_)));
                gates.insert(which, Arc::downgrade(&gate));
                gate
            })
    }

    /// Call this after letting go of a gate.
    pub(super) fn forget_gate_if_unused(&self, which: GateFor) {
        let mut gates = self.gates.lock();
        if gates.get(&which).is_some_and(|it| it.strong_count() == 0) {
            gates.remove(&which);
            if gates.len() < gates.capacity() / 4 {
                gates.shrink_to_fit();
            }
        }
    }

    /// Has every caller that queues for the body or for a turn ask again, under the settings now in force.
    pub(super) fn wake_queues(&self) {
        let mut gates = self.gates.lock().clone();
        gates.remove(&GateFor::Batches);
        let alive = gates.values().filter_map(Weak::upgrade);
        alive.for_each(|gate| gate.wake_queue());
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let suspended = self.controller.lock().suspended_scopes();
        if suspended > 0 {
            let telemetry = self.owner.telemetry;
            telemetry.move_suspended_scopes(-(suspended as i64));
        }
    }
}
