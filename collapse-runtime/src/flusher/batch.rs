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
    /// It reached `max_batch_size` or `max_batch_weight`, or filled its lane.
    Size,
    /// Its oldest item had waited for the `window`.
    Time,
    /// [`flush`](super::Flusher::flush) was called.
    Flush,
    /// The Flusher was shut down, or its last handle was dropped.
    Shutdown,
}

impl<T> Batch<T> {
    /// A batch to test a handler with. It is of lane 0, and left for its [size](Trigger::Size).
    ///
    /// ```
    /// use collapse_runtime::{Batch, Trigger};
    ///
    /// let batch = Batch::new(["a", "b"]).with_trigger(Trigger::Shutdown);
    /// assert_eq!((batch.concat(), batch.trigger()), ("ab".into(), Trigger::Shutdown));
    /// ```
    ///
    /// # Panics
    ///
    /// If there are no items, since a handler may rely on having one.
    #[track_caller]
    pub fn new(items: impl IntoIterator<Item = T>) -> Self {
        let items = Vec::from_iter(items);
        assert!(!items.is_empty(), "a `Batch` needs at least one item");
        Self {
            items,
            lane: 0,
            trigger: Trigger::Size,
        }
    }

    /// Sets what [`lane`](Self::lane) gives.
    #[must_use]
    pub fn with_lane(self, lane: usize) -> Self {
        Self { lane, ..self }
    }

    /// Sets what [`trigger`](Self::trigger) gives.
    #[must_use]
    pub fn with_trigger(self, trigger: Trigger) -> Self {
        Self { trigger, ..self }
    }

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
