//! A result for each key: errors that the batch gives to single keys.

use crate::erased::{Erased, unerase};
use crate::rt::Mutex;

pub(super) type Copier<R> = fn(&R) -> R;

/// One key's `Err`, as the function returns it. The error need not be `Sync`, so two threads must
/// not clone it at once: they take turns under this lock, for which only that key's callers wait.
pub(super) struct KeyError<R> {
    error: Mutex<Option<R>>,
    /// `None` unless the error is `Clone`.
    copy: Option<Copier<R>>,
}

impl<R> KeyError<R> {
    pub(super) fn new(error: R, copy: Option<Copier<R>>) -> Self {
        let error = Mutex::new(Some(error));
        Self { error, copy }
    }
}

/// Tells callers whether their batch can hold errors. Only then must an error be `'static`.
pub trait PerKey<R> {
    /// `None` if another caller has taken an error that cannot be cloned.
    fn take(error: &Erased) -> Option<R>;
}

/// The batch gives plain values.
pub struct NoKeyFails;

impl<R> PerKey<R> for NoKeyFails {
    fn take(_: &Erased) -> Option<R> {
        unreachable!("only a batch of `Result`s holds errors")
    }
}

/// The batch gives a `Result` for each key.
pub struct SomeKeysFail;

impl<R: 'static> PerKey<R> for SomeKeysFail {
    fn take(error: &Erased) -> Option<R> {
        let KeyError::<R> { error, copy } = unerase(error);
        let mut error = error.lock();
        match copy {
            Some(copy) => error.as_ref().map(copy),
            None => error.take(),
        }
    }
}
