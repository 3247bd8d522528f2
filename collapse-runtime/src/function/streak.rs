//! Spares a run of lone calls the partition and the yield, which add a tenth to a quick query.
//!
//! A wrong guess changes no answer: one call runs its body that could have been in a batch.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Function;
use crate::observe::Counter;
use crate::rt::Runtime;

/// After this many lone calls in a row, the next is expected to be alone too.
const LONG: usize = 32;

/// Yet one call in this many joins a batch, and yields in full. Calls whose backend never makes them
/// wait would otherwise not overlap, and so would never end the streak.
const CALLS_PER_LOOK: usize = 64;

#[derive(Default)]
pub(crate) struct Streak {
    /// How many calls in a row have had no company. A race may lose a count.
    calls: AtomicUsize,
    /// A call holds the [`Shortcut`].
    is_taken: AtomicBool,
}

/// Held by a call that went straight to its body. Any call that begins meanwhile ends the streak.
pub(crate) struct Shortcut(&'static Streak);

impl Streak {
    /// A batch has ended, or a lone call's body has run in its place.
    pub(crate) fn note(&self, was_a_lone_call: bool) {
        let longer = self.calls.load(Relaxed).wrapping_add(1);
        self.calls
            .store(if was_a_lone_call { longer } else { 0 }, Relaxed);
    }

    #[inline]
    pub(crate) fn expects_no_company(&self) -> bool {
        let calls = self.calls.load(Relaxed);
        calls >= LONG && calls % CALLS_PER_LOOK != 0
    }
}

impl Drop for Shortcut {
    fn drop(&mut self) {
        self.0.note(self.0.calls.load(Relaxed) > 0);
        self.0.is_taken.store(false, Relaxed);
    }
}

impl<P> Function<P> {
    /// Lets a call go straight to its body, if it is expected to be alone and `is_allowed` to run the
    /// body then. Only on a runtime with several workers, where any yield has the cost of waking one.
    #[inline]
    pub(crate) fn take_shortcut(
        &'static self,
        runtime: &Runtime,
        is_allowed: impl FnOnce() -> bool,
    ) -> Option<Shortcut> {
        if !self.streak.expects_no_company() {
            return None;
        }
        let census = runtime.census();
        if census.workers == 1 || census.queued_tasks > 0 || !is_allowed() {
            return None;
        }
        if self.streak.is_taken.swap(true, Relaxed) {
            self.streak.note(false);
            return None;
        }
        self.telemetry.count(Counter::Calls, 1);
        self.telemetry.count(Counter::UnbatchedCalls, 1);
        Some(Shortcut(&self.streak))
    }
}
