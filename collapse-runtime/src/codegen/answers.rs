//! Building a batch's [`Table`].

use super::keys::Keys;
use super::output::Fetched;
use super::shape::{Carries, Shape};
use super::table::{Answer, Index, Table};
use crate::collapser::{Cause, Erased, Outcome, Report};

pub struct Answers<'a, K, V> {
    pub(super) keys: &'a Keys<K>,
    /// Kept to spare a downcast for each row.
    pub(super) all_keys: &'a [K],
    pub(super) tally: Tally,
    table: Table<V>,
}

impl<R: Carries<V>, V> Shape<R, V> {
    pub fn answers<K: Clone + 'static>(self, keys: &Keys<K>) -> Answers<'_, K, V> {
        let all_keys = keys.all();
        Answers {
            keys,
            all_keys,
            tally: Tally::default(),
            table: Table {
                index: Index::unanswered(all_keys.len(), R::IS_OPTIONAL),
                values: Vec::with_capacity(all_keys.len()),
            },
        }
    }
}

impl<K, V> Answers<'_, K, V> {
    /// `slot` is `None` for a key that was not asked for.
    pub(super) fn add(&mut self, slot: Option<usize>, value: V) {
        if self.tally.claim(&mut self.table.index, slot) {
            self.table.values.push(value);
        }
    }

    pub fn groups<Row>(&self) -> Groups<Row> {
        let mut groups = Vec::new();
        groups.resize_with(self.all_keys.len(), Vec::new);
        Groups(groups)
    }

    pub fn fall_back_when_absent(&mut self) {
        self.table.index.when_absent = Answer::FallBack(Cause::Missing);
    }

    pub fn answer_when_absent(&mut self, found: Option<V>) {
        self.table.index.when_absent = match found {
            Some(value) => {
                self.table.values.push(value);
                self.tally.next_value()
            }
            None => Answer::Nothing,
        };
    }

    pub fn finish<E>(self) -> Fetched<E>
    where
        V: Send + Sync + 'static,
    {
        Fetched::new(self.tally.report(Box::new(self.table)))
    }
}

impl Index {
    fn unanswered(slots: usize, is_optional: bool) -> Self {
        Self {
            slots: vec![None; slots].into(),
            when_absent: match is_optional {
                true => Answer::Nothing,
                false => Answer::FallBack(Cause::Missing),
            },
        }
    }
}

/// The bookkeeping that does not depend on the value type.
#[derive(Default)]
pub(super) struct Tally {
    values: u32,
    duplicates: usize,
    /// How many positional values came and how many keys went, if they differ.
    miscount: Option<(usize, usize)>,
}

impl Tally {
    /// Whether the next value answers `slot`, and so must be stored.
    #[inline]
    fn claim(&mut self, index: &mut Index, slot: Option<usize>) -> bool {
        let Some(slot) = slot else { return false };
        let is_first = index.slots[slot].is_none();
        index.slots[slot] = Some(if is_first {
            self.next_value()
        } else {
            // Picking one of two rows could hand a caller the wrong one.
            self.duplicates += 1;
            Answer::FallBack(Cause::Duplicate)
        });
        is_first
    }

    #[inline]
    fn next_value(&mut self) -> Answer {
        self.values += 1;
        Answer::At(self.values - 1)
    }

    /// Whether there is one value for each key. If not, the batch fails.
    pub(super) fn check_count(&mut self, returned: usize, sent: usize) -> bool {
        self.miscount = (returned != sent).then_some((returned, sent));
        returned == sent
    }

    fn report(self, table: Box<Erased>) -> Report {
        if let Some((returned, sent)) = self.miscount {
            let problem = format!("returned {returned} positional values for {sent} keys");
            return Report {
                outcome: Outcome::Failed(Cause::Error),
                problem: Some(problem),
            };
        }
        let extra = self.duplicates;
        let problem = (extra > 0).then(|| {
            format!("returned more than one row for a key ({extra} too many); those keys fall back")
        });
        Report {
            outcome: Outcome::Answered(table),
            problem,
        }
    }
}

/// The rows of each slot, under `group_by`.
pub struct Groups<Row>(pub(super) Vec<Vec<Row>>);

impl<Row> Groups<Row> {
    pub fn add(&mut self, slot: Option<usize>, row: Row) {
        if let Some(slot) = slot {
            self.0[slot].push(row);
        }
    }
}
