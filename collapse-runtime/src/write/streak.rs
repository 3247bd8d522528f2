//! Spares a run of lone writes the queue and the yield, which add a tenth to a quick insert.
//!
//! A wrong guess changes no result: one call runs its body that could have been in a batch.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// After this many calls in a row that overlapped with no other, the next is taken to be alone too.
const LONG: usize = 32;

/// Yet one call in this many joins the queue, and so yields. Calls whose body never waits would
/// otherwise not overlap, and would never end the streak.
const CALLS_PER_LOOK: usize = 64;

/// One function's, over all its scopes. Under load nearly all calls only read it.
pub(crate) struct Streak {
    /// A race may lose a count.
    calls: AtomicUsize,
    is_led: AtomicBool,
}

/// Held for the whole of a call that found it free. Any call that begins meanwhile ends the streak.
pub(crate) struct Lead(&'static Streak);

impl Streak {
    pub(crate) const fn new() -> Self {
        Self {
            calls: AtomicUsize::new(0),
            is_led: AtomicBool::new(false),
        }
    }

    pub(crate) fn begin_call(&'static self) -> Option<Lead> {
        if !self.is_led.load(Relaxed) && !self.is_led.swap(true, Relaxed) {
            return Some(Lead(self));
        }
        if self.calls.load(Relaxed) > 0 {
            self.calls.store(0, Relaxed);
        }
        None
    }
}

impl Lead {
    pub(crate) fn expects_no_company(&self) -> bool {
        let calls = self.0.calls.load(Relaxed);
        calls >= LONG && calls % CALLS_PER_LOOK != 0
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        let calls = self.0.calls.load(Relaxed).wrapping_add(1);
        self.0.calls.store(calls, Relaxed);
        self.0.is_led.store(false, Relaxed);
    }
}
