//! A function's monitors, one for each runtime that calls it.
//!
//! Nothing tells when a runtime ends. So each thread keeps, for each function, the monitor that it
//! last used, and one that no thread and no call holds is freed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use foldhash::fast::FixedState;
#[cfg(all(test, collapse_loom))]
use loom::thread_local;

use super::monitor::{Monitor, Owner};
use crate::control::FIRST_LIMIT;
use crate::rt::reentry::FunctionId;
use crate::rt::{Mutex, RuntimeId};

type Kept = HashMap<FunctionId, (RuntimeId, Arc<Monitor>), FixedState>;

thread_local! {
    static KEPT: RefCell<Kept> = RefCell::default();
}

#[derive(Default)]
pub(crate) struct Monitors(Mutex<Vec<(RuntimeId, Weak<Monitor>)>>);

impl Monitors {
    pub(crate) fn of(&'static self, runtime: RuntimeId, owner: Owner) -> Arc<Monitor> {
        let function = FunctionId::of(self);
        let kept = KEPT.try_with(|kept| match kept.borrow().get(&function) {
            Some((id, monitor)) if *id == runtime => Some(Arc::clone(monitor)),
            _ => None,
        });
        kept.ok().flatten().unwrap_or_else(|| {
            let monitor = self.find_or_insert(runtime, owner);
            let entry = (runtime, Arc::clone(&monitor));
            // Dropped out here, since that may call the application's recorder.
            let _replaced = KEPT.try_with(|kept| kept.borrow_mut().insert(function, entry));
            monitor
        })
    }

    fn find_or_insert(&self, runtime: RuntimeId, owner: Owner) -> Arc<Monitor> {
        let mut monitors = self.0.lock();
        monitors.retain(|(_, monitor)| monitor.strong_count() > 0);
        let mut existing = monitors.iter().filter(|(id, _)| *id == runtime);
        let existing = existing.find_map(|(_, monitor)| monitor.upgrade());
        existing.unwrap_or_else(|| {
            let monitor = Arc::new(Monitor::new(owner));
            monitors.push((runtime, Arc::downgrade(&monitor)));
            monitor
        })
    }

    /// The written limit, or else the lowest of the runtimes' own.
    pub(crate) fn fallback_limit(&self, owner: Owner) -> usize {
        let lowest = || self.alive().map(|monitor| monitor.shared_limit()).min();
        let written = owner.settings.max_concurrent_fallbacks();
        written.or_else(lowest).unwrap_or(FIRST_LIMIT)
    }

    pub(crate) fn settings_changed(&self, owner: Owner) {
        self.alive().for_each(|monitor| monitor.wake_queues());
        let limit = self.fallback_limit(owner);
        owner.telemetry.set_fallback_limit(limit);
    }

    fn alive(&self) -> impl Iterator<Item = Arc<Monitor>> {
        let monitors = self.0.lock().clone();
        monitors.into_iter().filter_map(|(_, it)| it.upgrade())
    }
}
