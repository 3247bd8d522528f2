//! One function's levels on one runtime: its own, and that of each scope in trouble.
//!
//! Scopes may share a pool or have one each, and nothing tells which. So each lesson goes to both
//! levels: many quiet scopes learn together, and one that is sick does not stop the others.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::credit::Admission;
use super::level::{Body, Conditions, Lesson, Level};
use super::overlap::Overlap;
use super::tuning::{CHANCE, GREATEST_LOSS, IDLE_SCOPES};
use crate::config::Limits;

/// The hash of a scope. Two that collide share a level, which changes no answer.
pub(crate) type ScopeId = u64;

pub(crate) struct Controller {
    function: Level,
    /// Only those that have callers at the body, or have lost credit.
    scopes: HashMap<ScopeId, Scope, FixedState>,
    /// How many of them have such callers, and how many are suspended.
    busy: usize,
    suspended: usize,
    overlap: Overlap,
}

struct Scope {
    level: Level,
    /// Those that wait for a slot or hold one.
    callers: usize,
}

impl Controller {
    pub(crate) fn new() -> Self {
        Self {
            function: Level::new(),
            scopes: HashMap::default(),
            busy: 0,
            suspended: 0,
            overlap: Overlap::default(),
        }
    }

    pub(crate) fn conditions(&self, id: ScopeId, max_wait: Duration, now: Instant) -> Conditions {
        let mut conditions = self.level(id).conditions(max_wait, now);
        conditions.is_suspended |= self.function.credit.is_suspended();
        conditions
    }

    pub(crate) fn admit(&mut self, id: ScopeId, max_wait: Duration, now: Instant) -> Admission {
        let credits = [self.function.credit, self.level(id).credit];
        if !credits.iter().any(|credit| credit.is_suspended()) {
            return Admission::Send;
        }
        if !credits.iter().all(|credit| credit.allows_a_batch(now)) {
            return Admission::Withhold;
        }
        self.change(id, |level| level.credit.probe_sent(max_wait * CHANCE, now));
        Admission::Probe
    }

    /// Changes the limits of a batch that is about to open.
    pub(crate) fn adjust(&mut self, limits: &mut Limits, now: Instant) {
        self.overlap.adjust(limits, now);
    }

    pub(crate) fn learn(&mut self, id: ScopeId, lesson: &Lesson, max_wait: Duration, now: Instant) {
        self.overlap.learn(lesson, now);
        let gain = self.level(id).gain(lesson, max_wait, now);
        if gain < 0.0 {
            self.track(id);
        }
        self.function
            .learn(lesson, gain, GREATEST_LOSS, max_wait, now);
        self.change_scope(id, |Scope { level, .. }| {
            let greatest_loss = level.credit.greatest_loss_of_a_scope();
            level.learn(lesson, gain, greatest_loss, max_wait, now);
        });
    }

    /// A caller wants a slot. [`Self::caller_left`] must follow, once it neither wants nor holds one.
    pub(crate) fn caller_came(&mut self, id: ScopeId) {
        self.track(id);
        self.change_scope(id, |scope| scope.callers += 1);
    }

    pub(crate) fn caller_left(&mut self, id: ScopeId) {
        self.change_scope(id, |scope| scope.callers -= 1);
    }

    /// How many bodies the scope may run now, and for how long each holds its slot.
    pub(crate) fn slots(
        &mut self,
        id: ScopeId,
        max_wait: Duration,
        now: Instant,
    ) -> (usize, Duration) {
        self.change(id, |level| level.review(max_wait, now));
        (self.limit(id), self.level(id).times.lease(max_wait))
    }

    /// The scope's own limit, or its share of the function's.
    pub(crate) fn limit(&self, id: ScopeId) -> usize {
        let share = self.function.limit.slots_now().div_ceil(self.busy.max(1));
        self.level(id).limit.slots_now().min(share)
    }

    /// A body has taken a slot.
    pub(crate) fn body_began(&mut self, id: ScopeId, now: Instant) {
        self.change(id, |level| level.limit.body_began(now));
    }

    pub(crate) fn body_ended(
        &mut self,
        id: ScopeId,
        body: &Body,
        max_wait: Duration,
        now: Instant,
    ) {
        self.change(id, |level| level.body_ended(body, max_wait, now));
    }

    /// The function's limit, for all scopes together.
    pub(crate) fn shared_limit(&self) -> usize {
        self.function.limit.slots()
    }

    /// A suspension of the whole function counts as one, unless scopes have their own.
    pub(crate) fn suspended_scopes(&self) -> usize {
        let of_function = usize::from(self.function.credit.is_suspended());
        self.suspended.max(of_function)
    }

    /// Whether the default [`Conditions`] lead to the same decisions, in every scope.
    pub(crate) fn is_calm(&self, max_wait: Duration, now: Instant) -> bool {
        let it = self.function.conditions(max_wait, now);
        let are_times_short = it.body_time.max(it.batch_time) * CHANCE <= max_wait;
        are_times_short && !it.is_suspended && !it.is_congested && self.scopes.is_empty()
    }

    fn level(&self, id: ScopeId) -> &Level {
        let scope = self.scopes.get(&id);
        scope.map_or(&self.function, |scope| &scope.level)
    }

    fn track(&mut self, id: ScopeId) {
        self.scopes.entry(id).or_insert_with(|| Scope {
            level: self.function.for_a_scope(),
            callers: 0,
        });
    }

    fn change(&mut self, id: ScopeId, change: impl Fn(&mut Level)) {
        change(&mut self.function);
        self.change_scope(id, |scope| change(&mut scope.level));
    }

    /// Does nothing to a scope that is not tracked. Forgets those that no longer need to be.
    fn change_scope(&mut self, id: ScopeId, change: impl FnOnce(&mut Scope)) {
        let Some(scope) = self.scopes.get_mut(&id) else {
            return;
        };
        self.busy -= usize::from(scope.callers > 0);
        self.suspended -= usize::from(scope.level.credit.is_suspended());
        change(scope);
        self.busy += usize::from(scope.callers > 0);
        self.suspended += usize::from(scope.level.credit.is_suspended());

        if scope.callers == 0 && scope.level.credit.is_whole() {
            self.scopes.remove(&id);
        }
        // Waiting for as many idle scopes as busy ones keeps the cost of this constant for each.
        if self.scopes.len() - self.busy > self.busy.max(IDLE_SCOPES) {
            self.scopes.retain(|_, scope| scope.callers > 0);
            let levels = self.scopes.values().map(|scope| &scope.level);
            self.suspended = levels.filter(|level| level.credit.is_suspended()).count();
        }
        if self.scopes.len() < self.scopes.capacity() / 4 {
            self.scopes.shrink_to_fit();
        }
    }
}
