//! The errors of building, pushing and submitting.
//!
//! None of them prints an item: it may be private, and need not be `Debug`.

use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

/// Why [`Builder::build`](super::Builder::build) refused. Its message names the setting at fault.
#[derive(Clone, Debug)]
pub struct BuildError {
    pub(super) name: Arc<str>,
    pub(super) problem: String,
}

impl Display for BuildError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "cannot build Flusher `{}`: {}", self.name, self.problem)
    }
}

impl Error for BuildError {}

/// An item that the Flusher did not accept.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError<T> {
    /// There was no room. Only [`try_push`](super::Flusher::try_push) gives this.
    Full(T),
    /// The Flusher was shut down, or the runtime that built it has ended.
    Closed(T),
}

impl<T> PushError<T> {
    /// Takes the item back.
    pub fn into_inner(self) -> T {
        match self {
            Self::Full(item) | Self::Closed(item) => item,
        }
    }
}

impl<T> Debug for PushError<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<T> Display for PushError<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the Flusher's queue is full",
            Self::Closed(_) => CLOSED,
        })
    }
}

impl<T> Error for PushError<T> {}

const CLOSED: &str = "the Flusher is closed: it was shut down, or its runtime has ended";

/// How a handler failed on a batch. All who hear of that batch share one cause.
#[derive(Debug)]
#[non_exhaustive]
pub enum Failure<E> {
    /// It returned this error, or rejected the item with it, on its last attempt.
    Error(Arc<E>),
    /// It panicked, with this message.
    Panic(Arc<str>),
}

impl<E> Clone for Failure<E> {
    fn clone(&self) -> Self {
        match self {
            Self::Error(error) => Self::Error(Arc::clone(error)),
            Self::Panic(message) => Self::Panic(Arc::clone(message)),
        }
    }
}

impl<E: Display> Display for Failure<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            // `E` need not be an `Error`, so it cannot be a `source`. The alternate form is how
            // `anyhow` and its like print their chain of causes.
            Self::Error(error) => write!(f, "the handler failed: {error:#}"),
            Self::Panic(message) => write!(f, "the handler panicked: {message}"),
        }
    }
}

impl<E: Debug + Display> Error for Failure<E> {}

/// Why [`submit`](super::Flusher::submit) has no output for its item.
#[non_exhaustive]
pub enum SubmitError<T, E> {
    /// The item was refused: the Flusher was shut down, or the runtime that built it has ended.
    Closed(T),
    /// The item's batch failed, or the handler rejected the item.
    Failed(Failure<E>),
    /// The item was accepted, but [`shutdown_timeout`](super::Flusher::shutdown_timeout) ran out or
    /// the runtime ended before its batch did. Whoever shuts the Flusher down gets the item, unless the
    /// handler had it.
    Abandoned,
}

impl<T, E> SubmitError<T, E> {
    /// Takes the item back, if it was refused.
    pub fn into_inner(self) -> Option<T> {
        match self {
            Self::Closed(item) => Some(item),
            Self::Failed(_) | Self::Abandoned => None,
        }
    }
}

impl<T, E: Debug> Debug for SubmitError<T, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed(_) => f.write_str("Closed(..)"),
            Self::Failed(failure) => f.debug_tuple("Failed").field(failure).finish(),
            Self::Abandoned => f.write_str("Abandoned"),
        }
    }
}

impl<T, E: Display> Display for SubmitError<T, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed(_) => f.write_str(CLOSED),
            Self::Failed(failure) => Display::fmt(failure, f),
            Self::Abandoned => f.write_str(
                "the item was abandoned: shutdown timed out, or the Flusher's runtime ended",
            ),
        }
    }
}

impl<T, E: Debug + Display> Error for SubmitError<T, E> {}
