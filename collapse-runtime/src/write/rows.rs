//! Keeps two items with one `unique_by` value out of a scope's batches. Pure.

use std::collections::{BTreeMap, HashSet};

use foldhash::fast::FixedState;

use super::queue::{SMALL, Ticket};

/// The hash of an item's `unique_by` value, so that none of the user's code runs under the lock.
/// If two values collide, one item runs the body for no reason, which changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Row(pub(crate) u64);

pub(super) struct Rows<T> {
    held: HashSet<Row, FixedState>,
    /// The items that wait for a row. Each of their rows is in `held`.
    parked: BTreeMap<(Row, Ticket), T>,
}

impl<T> Rows<T> {
    pub(super) fn new() -> Self {
        Self {
            held: HashSet::default(),
            parked: BTreeMap::new(),
        }
    }

    /// `false` if another item holds it.
    pub(super) fn hold(&mut self, row: Row) -> bool {
        self.held.insert(row)
    }

    /// Passes the row on to the oldest item that waits for it, if there is one, and gives that item.
    pub(super) fn release(&mut self, row: Row) -> Option<(Ticket, T)> {
        match self.parked.range((row, Ticket::default())..).next() {
            Some((&(wanted, ticket), _)) if wanted == row => {
                Some((ticket, self.unpark(row, ticket)?))
            }
            _ => {
                self.held.remove(&row);
                if self.held.capacity() > SMALL.max(8 * self.held.len()) {
                    self.held.shrink_to_fit();
                }
                None
            }
        }
    }

    pub(super) fn park(&mut self, row: Row, ticket: Ticket, item: T) {
        self.parked.insert((row, ticket), item);
    }

    pub(super) fn unpark(&mut self, row: Row, ticket: Ticket) -> Option<T> {
        self.parked.remove(&(row, ticket))
    }

    pub(super) fn is_parked(&self, row: Row, ticket: Ticket) -> bool {
        self.parked.contains_key(&(row, ticket))
    }

    pub(super) fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}
