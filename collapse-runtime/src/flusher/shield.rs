//! Keeps a panic in the user's predicates, `Display` or `Drop` from ending a lane.

use std::fmt::Display;

use crate::observe::contained;
use crate::rt::unwind::catch;

pub(super) struct Shield<'a> {
    /// The Flusher's, for the log.
    pub(super) name: &'a str,
}

impl Shield<'_> {
    /// Runs the user's predicates. If one panics, there is no answer, and the items fail.
    pub(super) fn ask<R>(&self, question: impl FnOnce() -> R) -> Option<R> {
        let answer = catch(question);
        answer
            .map_err(|message| self.log_panic("a predicate on an error panicked", &message))
            .ok()
    }

    /// One by one, since a second panic in dropping a `Vec` would abort the process.
    pub(super) fn discard(&self, values: impl IntoIterator) {
        for value in values {
            self.contain(|| drop(value));
        }
    }

    /// Runs a step that drops a user's value, whose panic must not end the lane.
    pub(super) fn contain(&self, step: impl FnOnce()) {
        if let Err(message) = catch(step) {
            self.log_panic("a value panicked as it was dropped", &message);
        }
    }

    pub(super) fn log_panic(&self, what: &str, cause: &str) {
        contained(|| tracing::error!(name = self.name, cause, "{what}"));
    }
}

pub(super) fn describe(failure: &impl Display) -> String {
    catch(|| failure.to_string())
        .unwrap_or_else(|message| format!("the error's `Display` panicked: {message}"))
}
