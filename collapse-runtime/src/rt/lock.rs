//! The one lock type, so that the model checker can stand in for it.

use std::sync::PoisonError;

#[cfg(all(test, collapse_loom))]
use loom::sync as provider;
#[cfg(not(all(test, collapse_loom)))]
use std::sync as provider;

/// A mutex without poisoning. The only user code that runs under one is a comparison, made before
/// anything is changed, so a panic leaves the state whole.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(provider::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(provider::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> provider::MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
