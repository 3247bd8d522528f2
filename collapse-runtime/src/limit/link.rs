//! One scope's way to its function's monitor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::monitor::Monitor;
use crate::control::{Admission, Conditions, Controller, Lesson, ScopeId};
use crate::rt::{self, Runtime};

/// It works from any thread, since it has the runtime whose clock the monitor goes by.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) runtime: Runtime,
    pub(crate) scope: ScopeId,
}

impl Link {
    #[inline]
    pub(crate) fn conditions(&self, now: Instant) -> Conditions {
        match self.monitor.is_calm() {
            true => Conditions::default(),
            false => self.exact_conditions(now),
        }
    }

    /// With the times too, which [`Self::conditions`] leaves out while they are short.
    pub(crate) fn exact_conditions(&self, now: Instant) -> Conditions {
        let max_wait = self.monitor.owner.settings.max_wait();
        self.monitor
            .controller
            .lock()
            .conditions(self.scope, max_wait, now)
    }

    /// A [`Lesson`] must follow from a probe.
    #[inline]
    pub(crate) fn admit(&self, now: Instant) -> Admission {
        if self.monitor.is_calm() {
            return Admission::Send;
        }
        let max_wait = self.monitor.owner.settings.max_wait();
        self.monitor
            .controller
            .lock()
            .admit(self.scope, max_wait, now)
    }

    pub(crate) fn learn(&self, lesson: &Lesson, now: Instant) {
        self.monitor.update(now, |controller, max_wait| {
            controller.learn(self.scope, lesson, max_wait, now)
        });
    }

    pub(super) fn update<R>(
        &self,
        change: impl FnOnce(&mut Controller, Duration, Instant) -> R,
    ) -> R {
        let _entered = self.runtime.enter();
        let now = rt::now();
        self.monitor.update(now, |controller, max_wait| {
            change(controller, max_wait, now)
        })
    }
}
