//! The one way to call a subscriber or a recorder.

use crate::rt::unwind;

/// Runs `observe`, and goes on if it panics. The panic hook has reported that, and a log could not.
pub(crate) fn contained<R>(observe: impl FnOnce() -> R) -> Option<R> {
    unwind::catch(observe).ok()
}
