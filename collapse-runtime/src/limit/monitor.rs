//! One scope's health and gates behind a lock, and the function's memory of them.
//!
//! A scope has no monitor until it has trouble, so a healthy call pays for none of this.

use std::collections::{HashMap, VecDeque};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::gate::{Gate, Gates};
use super::health::{Admission, Conditions, Health, Lesson};
use super::sizing::{FIRST_LIMIT, Sizing};
use crate::config::LiveSettings;
use crate::observe::Telemetry;
use crate::rt::{self, Mutex, Runtime};

/// What was learnt is kept for this many idle scopes of a function, for this long.
const MOST_KEPT: usize = 32;
const KEPT_FOR: Duration = Duration::from_secs(30);

/// The parts of a function that its monitors use.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) monitors: &'static Monitors,
    pub(crate) settings: &'static LiveSettings,
    pub(crate) telemetry: &'static Telemetry,
}

#[derive(Clone, Default)]
pub(super) struct Learnt {
    pub(super) health: Health,
    pub(super) sizing: Sizing,
}

/// Held by a scope's partition, and by its callers while they queue for the body or run it.
pub(crate) struct Monitor {
    pub(super) owner: Owner,
    fingerprint: u64,
    pub(super) runtime: Runtime,
    /// No other lock is taken while this one is held.
    pub(super) learnt: Mutex<Learnt>,
    /// Sized by [`Sizing`].
    pub(super) adaptive: Arc<Gate>,
    /// For callers that a batch may yet answer, while their bodies would only add to the load.
    pub(super) trickle: Arc<Gate>,
    /// The function's gate for this runtime, once `max_concurrent_fallbacks` has been written.
    pub(super) written: OnceLock<Arc<Gate>>,
}

impl Monitor {
    pub(crate) fn conditions(&self) -> Conditions {
        let health = &self.learnt.lock().health;
        Conditions {
            is_suspended: health.is_suspended(),
            is_crowded: self.adaptive.is_crowded(),
            body_time: health.bodies.quickest().unwrap_or_default(),
            last_body: health.bodies.last(),
        }
    }

    pub(crate) fn admit(&self, now: Instant) -> Admission {
        let health = &mut self.learnt.lock().health;
        health.admit(self.max_wait(), now)
    }

    /// Whether batching had been suspended, so that this may have resumed it. `batch_time` is what
    /// the scope's batches have been taking.
    pub(crate) fn learn(&self, lesson: Lesson, batch_time: Option<Duration>) -> bool {
        self.update(|Learnt { health, .. }, max_wait, now| {
            let was_suspended = health.is_suspended();
            health.bodies.guess_normal(batch_time);
            health.learn(lesson, self.is_crowded(), max_wait, now);
            was_suspended
        })
    }

    /// Makes a change, then acts on what follows from it, and reports that.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Learnt, Duration, Instant) -> R) -> R {
        let _entered = self.runtime.enter();
        let mut learnt = self.learnt.lock();
        let (max_wait, now) = (self.max_wait(), rt::now());
        let (was_suspended, old_limit) = (learnt.health.is_suspended(), learnt.sizing.limit());
        let result = change(&mut learnt, max_wait, now);
        learnt.health.review(self.is_crowded(), max_wait, now);
        let (is_suspended, limit) = (learnt.health.is_suspended(), learnt.sizing.limit());
        drop(learnt);

        if limit != old_limit {
            self.adaptive.set_limit(limit);
            self.owner.show_limit(limit);
        }
        if is_suspended != was_suspended {
            self.owner.telemetry.note_suspension(is_suspended, now);
        }
        result
    }

    pub(super) fn max_wait(&self) -> Duration {
        self.owner.settings.limits().max_wait
    }

    fn is_crowded(&self) -> bool {
        let gates = [
            Some(&self.adaptive),
            Some(&self.trickle),
            self.written.get(),
        ];
        gates.into_iter().flatten().any(|gate| gate.is_crowded())
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let _entered = self.runtime.enter();
        let learnt = self.learnt.lock().clone();
        let is_worth_keeping =
            learnt.health.is_worth_keeping() || learnt.sizing.limit() != FIRST_LIMIT;
        let kept = is_worth_keeping.then(|| Kept {
            fingerprint: self.fingerprint,
            learnt,
            since: rt::now(),
            since_really: Instant::now(),
        });
        self.owner.with_scopes(|scopes| {
            // The scope may have had a newer monitor since this one's last holder let go.
            let is_this = |monitor: &Weak<Self>| ptr::eq(monitor.as_ptr(), self);
            if !scopes.active.get(&self.fingerprint).is_some_and(is_this) {
                return scopes.forgotten.extend(kept.map(|kept| kept.learnt));
            }
            scopes.active.remove(&self.fingerprint);
            if scopes.active.len() < scopes.active.capacity() / 8 {
                scopes.active.shrink_to(MOST_KEPT);
            }
            scopes.kept.extend(kept);
        });
    }
}

/// A function's monitors, by the fingerprint of their scope and runtime. Scopes whose fingerprints
/// collide, or an instance at a freed one's address, share their health, which changes no answer.
#[derive(Default)]
pub(crate) struct Monitors {
    scopes: Mutex<Scopes>,
    /// Whether `scopes` holds any, so that a function with no trouble never takes that lock.
    has_any: AtomicBool,
    pub(super) written: Gates,
    /// The adaptive limit that last moved, or 0.
    shown_limit: AtomicUsize,
}

#[derive(Default)]
struct Scopes {
    active: HashMap<u64, Weak<Monitor>>,
    /// Oldest first.
    kept: VecDeque<Kept>,
    /// Filled and emptied within one hold of the lock.
    forgotten: Vec<Learnt>,
}

struct Kept {
    fingerprint: u64,
    learnt: Learnt,
    /// On the clock of the scope's runtime, which only that scope can read.
    since: Instant,
    since_really: Instant,
}

impl Owner {
    /// Whether any scope has had trouble lately.
    #[inline]
    pub(crate) fn has_any(self) -> bool {
        self.monitors.has_any.load(Relaxed)
    }

    /// The scope's monitor, if it has had trouble lately. Its runtime must be the current one.
    #[inline]
    pub(crate) fn existing_monitor(self, fingerprint: u64) -> Option<Arc<Monitor>> {
        let runtime = self.has_any().then(Runtime::current)??;
        self.with_scopes(|scopes| self.find(scopes, fingerprint, &runtime))
    }

    pub(crate) fn monitor(self, fingerprint: u64, runtime: &Runtime) -> Arc<Monitor> {
        let _entered = runtime.enter();
        self.telemetry.set_fallback_limit(self.fallback_limit());
        self.with_scopes(|scopes| {
            let found = self.find(scopes, fingerprint, runtime);
            found.unwrap_or_else(|| self.activate(scopes, fingerprint, runtime, Learnt::default()))
        })
    }

    /// The written limit, or else the adaptive one that last moved.
    pub(crate) fn fallback_limit(self) -> usize {
        self.with_scopes(|_| ());
        let shown = Some(self.monitors.shown_limit.load(Relaxed)).filter(|limit| *limit > 0);
        let written = self.settings.max_concurrent_fallbacks();
        written.or(shown).unwrap_or(FIRST_LIMIT)
    }

    /// Has every caller that queues for the body ask again, under the settings now in force.
    pub(crate) fn settings_changed(self) {
        let active = self.with_scopes(|scopes| Vec::from_iter(scopes.active.values().cloned()));
        self.monitors.written.wake_queues();
        for monitor in active.iter().filter_map(Weak::upgrade) {
            monitor.adaptive.wake_queue();
            monitor.trickle.wake_queue();
        }
        self.telemetry.set_fallback_limit(self.fallback_limit());
    }

    fn show_limit(self, limit: usize) {
        self.monitors.shown_limit.store(limit, Relaxed);
        let written = self.settings.max_concurrent_fallbacks();
        self.telemetry.set_fallback_limit(written.unwrap_or(limit));
    }

    fn find(
        self,
        scopes: &mut Scopes,
        fingerprint: u64,
        runtime: &Runtime,
    ) -> Option<Arc<Monitor>> {
        if let Some(monitor) = scopes.active.get(&fingerprint).and_then(Weak::upgrade) {
            return Some(monitor);
        }
        let is_match = |kept: &Kept| kept.fingerprint == fingerprint;
        let kept = scopes.kept.remove(scopes.kept.iter().position(is_match)?)?;
        if rt::now() > kept.since + KEPT_FOR {
            scopes.forgotten.push(kept.learnt);
            return None;
        }
        Some(self.activate(scopes, fingerprint, runtime, kept.learnt))
    }

    fn activate(
        self,
        scopes: &mut Scopes,
        fingerprint: u64,
        runtime: &Runtime,
        learnt: Learnt,
    ) -> Arc<Monitor> {
        let monitor = Arc::new(Monitor {
            owner: self,
            fingerprint,
            runtime: runtime.clone(),
            learnt: Mutex::new(learnt),
            adaptive: Gate::new(runtime),
            trickle: Gate::new(runtime),
            written: OnceLock::new(),
        });
        scopes.active.insert(fingerprint, Arc::downgrade(&monitor));
        monitor
    }

    /// Also forgets the scopes that are too many or too old.
    fn with_scopes<R>(self, change: impl FnOnce(&mut Scopes) -> R) -> R {
        let mut scopes = self.monitors.scopes.lock();
        let result = change(&mut scopes);
        let mut forgotten = std::mem::take(&mut scopes.forgotten);
        let is_old = |kept: &Kept| kept.since_really.elapsed() > KEPT_FOR;
        while scopes.kept.len() >= MOST_KEPT || scopes.kept.front().is_some_and(is_old) {
            forgotten.extend(scopes.kept.pop_front().map(|kept| kept.learnt));
        }
        let has_any = !scopes.active.is_empty() || !scopes.kept.is_empty();
        self.monitors.has_any.store(has_any, Relaxed);
        drop(scopes);

        for Learnt { health, sizing } in forgotten {
            if health.is_suspended() {
                self.telemetry.move_suspended_scopes(-1);
            }
            if sizing.limit() == self.monitors.shown_limit.load(Relaxed) {
                self.show_limit(FIRST_LIMIT);
            }
        }
        result
    }
}
