//! Matching a batch's rows to its keys.

use std::borrow::Borrow;
use std::hash::Hash;
use std::iter;

use super::keys::Keys;
use super::output::Fetched;
use super::shape::Shape;
use crate::collapser::{Cause, Outcome, Slot};

enum Answer<T> {
    Absent,
    Found(T),
    /// Picking one of two rows could hand a caller the wrong one.
    Duplicate,
}

/// A batch's result, as its callers read it.
pub(super) struct Table<T> {
    slots: Vec<Answer<T>>,
    /// What an absent key gets; `None` sends it to the body.
    when_absent: Option<T>,
}

impl<T> Table<T> {
    pub(super) fn get(&self, slot: Slot) -> Result<&T, Cause> {
        match &self.slots[slot as usize] {
            Answer::Found(value) => Ok(value),
            Answer::Absent => self.when_absent.as_ref().ok_or(Cause::Missing),
            Answer::Duplicate => Err(Cause::Duplicate),
        }
    }
}

/// Builds the [`Table`].
pub struct Answers<'a, K, S: Shape> {
    keys: &'a Keys<K>,
    all_keys: &'a [K],
    table: Table<S::Success>,
    duplicates: usize,
    /// Why the rows cannot be trusted at all.
    fault: Option<String>,
}

impl<'a, K: Clone + 'static, S: Shape> Answers<'a, K, S> {
    pub fn new(keys: &'a Keys<K>, _: S) -> Self {
        let all_keys = keys.all();
        let slots = iter::repeat_with(|| Answer::Absent).take(all_keys.len());
        Self {
            keys,
            all_keys,
            table: Table {
                slots: slots.collect(),
                when_absent: S::absent(),
            },
            duplicates: 0,
            fault: None,
        }
    }

    /// `None` for a key that was not asked for.
    pub fn slot_of<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: FoundBy<Q>,
    {
        K::slot_in(self.keys, self.all_keys, key)
    }

    pub fn add_row(&mut self, slot: Option<usize>, row: impl Entry<S::Value>) {
        let (Some(slot), Some(value)) = (slot, row.into_value()) else {
            return;
        };
        let answer = &mut self.table.slots[slot];
        *answer = match answer {
            Answer::Absent => Answer::Found(S::found(value)),
            Answer::Found(_) | Answer::Duplicate => {
                self.duplicates += 1;
                Answer::Duplicate
            }
        };
    }

    pub fn add_map<M: Map<K, S::Value, How>, How>(&mut self, map: M) {
        map.add_to(self);
    }

    pub fn add_positional(&mut self, values: impl Positional<S::Value>) {
        let values = values.into_values();
        let (returned, sent) = (values.len(), self.keys.wanted().len());
        if returned != sent {
            self.fault = Some(format!(
                "returned {returned} positional values for {sent} keys"
            ));
            return;
        }
        for (position, value) in values.enumerate() {
            self.add_row(Some(self.keys.slot_at(position)), value);
        }
    }

    pub fn groups<Row>(&self) -> Groups<Row> {
        Groups(
            iter::repeat_with(Vec::new)
                .take(self.all_keys.len())
                .collect(),
        )
    }

    pub fn add_groups<Row>(&mut self, groups: Groups<Row>)
    where
        S::Value: GroupOf<Row>,
    {
        self.table.when_absent = Some(S::found(GroupOf::from_rows(Vec::new())));
        for (slot, rows) in groups
            .0
            .into_iter()
            .enumerate()
            .filter(|(_, rows)| !rows.is_empty())
        {
            self.table.slots[slot] = Answer::Found(S::found(GroupOf::from_rows(rows)));
        }
    }

    pub fn fall_back_when_absent(&mut self) {
        self.table.when_absent = None;
    }

    pub fn default_when_absent(&mut self)
    where
        S::Success: Default,
    {
        self.table.when_absent = Some(Default::default());
    }

    pub fn finish<E>(self) -> Fetched<E>
    where
        S::Success: Send + Sync + 'static,
    {
        if self.fault.is_some() {
            return Fetched::new(Outcome::Failed(Cause::Error), self.fault);
        }
        let problem = (self.duplicates > 0).then(|| too_many_rows(self.duplicates));
        Fetched::new(Outcome::Answered(Box::new(self.table)), problem)
    }
}

fn too_many_rows(extra: usize) -> String {
    format!("returned more than one row for a key ({extra} too many); those keys fall back")
}

/// The rows of each key, under `group_by`.
pub struct Groups<Row>(Vec<Vec<Row>>);

impl<Row> Groups<Row> {
    pub fn add_row(&mut self, slot: Option<usize>, row: Row) {
        if let Some(slot) = slot {
            self.0[slot].push(row);
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "this gives a `{Q}`, but the keys are of type `{Self}`",
    label = "this must be the key that the row answers"
)]
pub trait FoundBy<Q: ?Sized>: Sized {
    fn slot_in(keys: &Keys<Self>, all: &[Self], key: &Q) -> Option<usize>;
}

#[diagnostic::do_not_recommend]
impl<K: Borrow<Q> + Clone + 'static, Q: Hash + Eq + ?Sized> FoundBy<Q> for K {
    fn slot_in(keys: &Keys<K>, all: &[K], key: &Q) -> Option<usize> {
        keys.slot_of(all, key)
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch gives values of type `{Self}`, but this function returns `{V}`",
    label = "each value must be `{V}` or `Option<{V}>`",
    note = "if the function returns all of a key's rows, use `group_by = |row| ..`"
)]
pub trait Entry<V> {
    fn into_value(self) -> Option<V>;
}

#[diagnostic::do_not_recommend]
impl<V> Entry<V> for V {
    fn into_value(self) -> Option<V> {
        Some(self)
    }
}

#[diagnostic::do_not_recommend]
impl<V> Entry<V> for Option<V> {
    fn into_value(self) -> Option<V> {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch function returns `{Self}`, which does not map `{K}` to `{V}`",
    label = "this must return a `HashMap`, a `BTreeMap` or a `Vec` of `({K}, {V})`",
    note = "if it returns rows, say which key each answers: `row_key = |row| row.id` for one row per key, \
        `group_by = |row| row.owner` for several, or `positional` for one value per key in key order"
)]
pub trait Map<K, V, How> {
    fn add_to<S: Shape<Value = V>>(self, answers: &mut Answers<'_, K, S>);
}

#[diagnostic::do_not_recommend]
impl<M, K, V, MapKey, MapValue, How> Map<K, V, How> for M
where
    M: IntoIterator<Item = (MapKey, MapValue)>,
    K: Clone + 'static,
    MapKey: Names<K, How>,
    MapValue: Entry<V>,
{
    fn add_to<S: Shape<Value = V>>(self, answers: &mut Answers<'_, K, S>) {
        for (key, value) in self {
            answers.add_row(key.slot_in(answers.keys, answers.all_keys), value);
        }
    }
}

/// A map's key: `K`, or a reference such as the `&str` that the batch function was lent.
pub trait Names<K, How> {
    fn slot_in(&self, keys: &Keys<K>, all: &[K]) -> Option<usize>;
}

impl<K: Hash + Eq + Clone + 'static> Names<K, super::keys::AsStored> for K {
    fn slot_in(&self, keys: &Keys<K>, all: &[K]) -> Option<usize> {
        keys.slot_of(all, self)
    }
}

impl<K: FoundBy<Q>, Q: ?Sized> Names<K, super::keys::Borrowed> for &Q {
    fn slot_in(&self, keys: &Keys<K>, all: &[K]) -> Option<usize> {
        K::slot_in(keys, all, self)
    }
}

/// Only a `Vec`: a map's or a set's order would hand callers each other's values.
#[diagnostic::on_unimplemented(
    message = "with `positional` the batch function must return `Vec<{V}>` or `Vec<Option<{V}>>`, not `{Self}`",
    label = "this must give one value per key, in key order"
)]
pub trait Positional<V> {
    fn into_values(self) -> impl ExactSizeIterator<Item: Entry<V>>;
}

#[diagnostic::do_not_recommend]
impl<V, T: Entry<V>> Positional<V> for Vec<T> {
    fn into_values(self) -> impl ExactSizeIterator<Item: Entry<V>> {
        self.into_iter()
    }
}

#[diagnostic::on_unimplemented(
    message = "`group_by` gives each caller a `Vec<{Row}>`, but this function returns `{Self}`",
    label = "this gathers several rows for each key",
    note = "for one row per key, use `row_key = |row| ..`"
)]
pub trait GroupOf<Row> {
    fn from_rows(rows: Vec<Row>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<Row> GroupOf<Row> for Vec<Row> {
    fn from_rows(rows: Self) -> Self {
        rows
    }
}
