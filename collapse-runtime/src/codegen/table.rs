//! Answers, as callers read them.

use std::mem;
use std::sync::{Arc, RwLock};

use crate::erased::{Erased, unerase};
use crate::observe::Cause;
use crate::read::KeyIndex;

/// What a key gets.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    /// The value at this position, which no other key gets.
    Own(u32),
    /// The value at this position, which other keys may get too.
    Common(u32),
    /// The function's own `None`.
    Nothing,
    /// The key's own error, at this position.
    Error(u32),
    /// The error that `on_missing` builds.
    MissingError,
    FallBack(Cause),
    /// The key is in the batch, but was left out of this call of the batch function.
    NotSent,
}

impl Answer {
    /// Only the body can say what the key has.
    pub(super) const MISSING: Self = Self::FallBack(Cause::Missing);
}

/// The part of a [`Table`] that does not depend on the value type.
pub(super) struct Directory {
    /// `None` where the batch gave no row.
    pub(super) answers: Vec<Option<Answer>>,
    pub(super) when_absent: Answer,
    /// Each is a `KeyError`.
    pub(super) errors: Box<[Box<Erased>]>,
}

impl Directory {
    #[inline]
    pub(super) fn get(&self, index: KeyIndex) -> Answer {
        match self.answers.get(index as usize) {
            Some(Some(answer)) => *answer,
            _ => self.when_absent,
        }
    }
}

pub(super) struct Table<V> {
    pub(super) directory: Directory,
    pub(super) values: Values<V>,
}

pub(super) enum Values<V> {
    /// They own nothing, so a clone costs no more than a move, and needs no lock.
    Plain(Vec<V>),
    /// Each is either taken by its one caller or cloned by all, so nobody ever waits for its lock.
    Movable(Vec<RwLock<Option<V>>>),
}

impl<V> Values<V> {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        match mem::needs_drop::<V>() {
            true => Self::Movable(Vec::with_capacity(capacity)),
            false => Self::Plain(Vec::with_capacity(capacity)),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Plain(values) => values.len(),
            Self::Movable(values) => values.len(),
        }
    }

    pub(super) fn push(&mut self, value: V) {
        match self {
            Self::Plain(values) => values.push(value),
            Self::Movable(values) => values.push(RwLock::new(Some(value))),
        }
    }

    pub(super) fn hand_out(&self, position: u32, is_only_caller: bool) -> V
    where
        V: Clone,
    {
        let value = match self {
            Self::Plain(values) => return values[position as usize].clone(),
            Self::Movable(values) => &values[position as usize],
        };
        let value = match is_only_caller {
            true => value.write().ok().and_then(|mut value| value.take()),
            false => value.read().ok().and_then(|value| value.clone()),
        };
        value.expect("a value that is taken has no other caller")
    }
}

/// Copies one answer, should a shared run of the body or the request cache want to keep it.
pub(super) fn copier<V>(found: Option<&V>) -> impl Fn() -> Arc<Erased>
where
    V: Clone + Send + Sync + 'static,
{
    move || Arc::new(found.cloned())
}

/// An answer that [`copier`] has made.
pub(super) fn copied<V: Clone + 'static>(answer: &Erased) -> Option<V> {
    unerase::<Option<V>>(answer).clone()
}
