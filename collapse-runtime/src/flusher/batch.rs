//! What a handler receives.

use std::ops::Deref;
use std::{slice, vec};

/// The items of one call to a [`Flusher`](super::Flusher)'s handler, in the order in which their lane
/// accepted them. It is never empty, and derefs to `[T]`.
#[derive(Debug)]
pub struct Batch<T> {
    pub(super) items: Vec<T>,
    pub(super) lane: usize,
    pub(super) trigger: Trigger,
}

/// Why a [`Batch`] left its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// It reached `max_batch_size`, or filled its lane.
    Size,
    /// Its oldest item had waited for the `window`.
    Time,
    /// [`flush`](super::Flusher::flush) was called.
    Flush,
    /// The Flusher was shut down, or its last handle was dropped.
    Shutdown,
}

impl<T> Batch<T> {
    /// The lane that gathered it, from 0. A lane runs one batch at a time.
    pub fn lane(&self) -> usize {
        self.lane
    }

    /// Why it left when it did.
    pub fn trigger(&self) -> Trigger {
        self.trigger
    }

    /// Takes the items, without copying them.
    pub fn into_vec(self) -> Vec<T> {
        self.items
    }
}

impl<T> Deref for Batch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Batch<T> {
    type Item = T;
    type IntoIter = vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Batch<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}
