//! The one lock type, and counters, so that the model checker can stand in for them.

use std::sync::PoisonError;

#[cfg(all(test, collapse_loom))]
use loom::sync as provider;
#[cfg(not(all(test, collapse_loom)))]
use std::sync as provider;

pub(crate) use provider::atomic::{AtomicU64, AtomicUsize};

/// A thread tries the lock this often, with a short pause, before it sleeps. Opening or ending a
/// batch outlasts the standard mutex's own spinning, and yet takes less time than a sleep and a wake.
#[cfg(not(all(test, collapse_loom)))]
const TRIES: u32 = 64;

/// A mutex without poisoning. Under one that guards an engine's state, the user's code runs only to
/// compare values, before anything is changed or with its panic caught, so a panic leaves the state
/// whole. A key's error is also cloned under one, which guards that error alone.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(provider::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(provider::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> provider::MutexGuard<'_, T> {
        // The model checker would take each try for another step to explore.
        #[cfg(not(all(test, collapse_loom)))]
        for tries in 0..TRIES {
            match self.0.try_lock() {
                Ok(guard) => return guard,
                Err(provider::TryLockError::Poisoned(_)) => break,
                Err(_) => (0..4 << tries.min(2)).for_each(|_| std::hint::spin_loop()),
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
