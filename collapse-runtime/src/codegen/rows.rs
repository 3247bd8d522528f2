//! What a batch may return, and how each form is matched to the keys.

use std::borrow::Borrow;
use std::hash::Hash;

use super::answers::{Answers, Groups};
use super::keys::{AsStored, Borrowed, Keys};

#[diagnostic::on_unimplemented(
    message = "this gives a `{Self}`, but the keys are of type `{K}`",
    label = "this must be the key that the row answers"
)]
pub trait KeyOfRow<K> {
    /// `None` for a key that was not asked for.
    fn slot_in<V>(answers: &Answers<'_, K, V>, key: &Self) -> Option<usize>;
}

#[diagnostic::do_not_recommend]
impl<K: Borrow<Q> + 'static, Q: Hash + Eq + ?Sized> KeyOfRow<K> for Q {
    fn slot_in<V>(answers: &Answers<'_, K, V>, key: &Q) -> Option<usize> {
        answers.keys.slot_of(answers.all_keys, key)
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch gives rows of type `{Self}`, but this function returns `{V}`",
    label = "each row must be a `{V}`",
    note = "if the function returns all of a key's rows, use `group_by = |row| ..`"
)]
pub trait RowOfAnswer<V> {
    fn add_to<K>(answers: &mut Answers<'_, K, V>, slot: Option<usize>, row: Self);
}

#[diagnostic::do_not_recommend]
impl<V> RowOfAnswer<V> for V {
    fn add_to<K>(answers: &mut Answers<'_, K, V>, slot: Option<usize>, row: V) {
        answers.add(slot, row);
    }
}

#[diagnostic::do_not_recommend]
impl<V> RowOfAnswer<V> for Option<V> {
    fn add_to<K>(answers: &mut Answers<'_, K, V>, slot: Option<usize>, row: Self) {
        if let Some(value) = row {
            answers.add(slot, value);
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch function returns `{Self}`, which does not map `{K}` to `{V}`",
    label = "this must return a `HashMap`, a `BTreeMap` or a `Vec` of `({K}, {V})`",
    note = "if it returns rows, say which key each answers: `row_key = |row| row.id` for one row per key, \
        `group_by = |row| row.owner` for several, or `positional` for one value per key in key order"
)]
pub trait MapOfAnswers<K, V, How> {
    fn add_to(answers: &mut Answers<'_, K, V>, map: Self);
}

#[diagnostic::do_not_recommend]
impl<M, K, V, Key, Row, How> MapOfAnswers<K, V, How> for M
where
    M: IntoIterator<Item = (Key, Row)>,
    Key: KeyOfMap<K, How>,
    Row: RowOfAnswer<V>,
{
    fn add_to(answers: &mut Answers<'_, K, V>, map: M) {
        for (key, row) in map {
            let slot = key.slot_in(answers.keys, answers.all_keys);
            Row::add_to(answers, slot, row);
        }
    }
}

/// `K`, or a reference such as the `&str` that the batch function was lent.
pub trait KeyOfMap<K, How> {
    fn slot_in(&self, keys: &Keys<K>, all: &[K]) -> Option<usize>;
}

impl<K: Hash + Eq> KeyOfMap<K, AsStored> for K {
    fn slot_in(&self, keys: &Keys<K>, all: &[K]) -> Option<usize> {
        keys.slot_of(all, self)
    }
}

impl<K: Borrow<Q>, Q: Hash + Eq + ?Sized> KeyOfMap<K, Borrowed> for &Q {
    fn slot_in(&self, keys: &Keys<K>, all: &[K]) -> Option<usize> {
        keys.slot_of::<Q>(all, self)
    }
}

/// Only a `Vec`: a map's or a set's order would hand callers each other's values.
#[diagnostic::on_unimplemented(
    message = "with `positional` the batch function must return `Vec<{V}>` or `Vec<Option<{V}>>`, not `{Self}`",
    label = "this must give one value per key, in key order"
)]
pub trait PositionalAnswers<V> {
    fn add_to<K: Clone + 'static>(answers: &mut Answers<'_, K, V>, rows: Self);
}

#[diagnostic::do_not_recommend]
impl<V, Row: RowOfAnswer<V>> PositionalAnswers<V> for Vec<Row> {
    fn add_to<K: Clone + 'static>(answers: &mut Answers<'_, K, V>, rows: Self) {
        let keys = answers.keys;
        if answers.tally.check_count(rows.len(), keys.wanted().len()) {
            for (position, row) in rows.into_iter().enumerate() {
                Row::add_to(answers, Some(keys.slot_at(position)), row);
            }
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "`group_by` gives each caller a `Vec<{Row}>`, but this function returns `{Self}`",
    label = "this gathers several rows for each key",
    note = "for one row per key, use `row_key = |row| ..`"
)]
pub trait GroupOfRows<Row>: Sized {
    fn add_groups<K>(groups: Groups<Row>, answers: &mut Answers<'_, K, Self>);
}

#[diagnostic::do_not_recommend]
impl<Row> GroupOfRows<Row> for Vec<Row> {
    fn add_groups<K>(groups: Groups<Row>, answers: &mut Answers<'_, K, Self>) {
        let mut has_absent_key = false;
        for (slot, rows) in groups.0.into_iter().enumerate() {
            has_absent_key |= rows.is_empty();
            if !rows.is_empty() {
                answers.add(Some(slot), rows);
            }
        }
        if has_absent_key {
            answers.answer_when_absent(Some(Vec::new()));
        }
    }
}
