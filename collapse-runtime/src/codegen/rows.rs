//! What a batch may return, and how each form is matched to the keys.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;

use super::answers::{Answers, Groups};
use super::key_errors::{NoKeyFails, SomeKeysFail};
use super::keys::{AsStored, Borrowed, Keys};

/// What `row_key` or `group_by` gives. `How` keeps apart impls that would otherwise overlap.
#[diagnostic::on_unimplemented(
    message = "this gives a `{Self}`, but the keys are of type `{K}`",
    label = "this must be the key that the row answers, or an `Option` of it"
)]
pub trait KeyOfRow<K, How> {
    /// `K`, or a borrowed form of it.
    type Key: ?Sized;

    /// `None` for a row without a key.
    fn key<'k, R, V, P>(_: &Answers<'_, K, R, V, P>, key: &'k Self) -> Option<&'k Self::Key>;
    /// `None` for a row that answers nobody.
    fn index_in<R, V, P>(answers: &mut Answers<'_, K, R, V, P>, key: &Self) -> Option<usize>;
}

/// Marks a key that comes in an `Option`, as from a nullable column.
pub struct Nullable<How>(How);

macro_rules! keys_of_rows {
    ($($how:ty: $given:ty $([?$sized:ident])? = |$key:ident| $present:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Borrow<Q>, Q: Hash + Eq $(+ ?$sized)?> KeyOfRow<K, $how> for $given {
            type Key = Q;

            fn key<'k, R, V, P>(_: &Answers<'_, K, R, V, P>, $key: &'k Self) -> Option<&'k Q> {
                $present
            }

            fn index_in<R, V, P>(answers: &mut Answers<'_, K, R, V, P>, $key: &Self) -> Option<usize> {
                answers.index_of::<Q>($present?)
            }
        }
    )*};
}

keys_of_rows! {
    AsStored: Q [?Sized] = |key| Some(key);
    Nullable<AsStored>: Option<Q> = |key| key.as_ref();
    Nullable<Borrowed>: Option<&Q> [?Sized] = |key| *key;
}

#[diagnostic::on_unimplemented(
    message = "the batch gives rows of type `{Self}`, but this function returns `{V}`",
    label = "each row must be a `{V}`",
    note = "if the function returns all of a key's rows, use `group_by = |row| ..`"
)]
pub trait RowOfAnswer<R, V, P> {
    /// Whether a row can say that its key is absent.
    const IS_OPTIONAL: bool = false;

    fn add_to<K>(answers: &mut Answers<'_, K, R, V, P>, index: Option<usize>, row: Self);
}

#[diagnostic::do_not_recommend]
impl<R, V> RowOfAnswer<R, V, NoKeyFails> for V {
    fn add_to<K>(answers: &mut Answers<'_, K, R, V, NoKeyFails>, index: Option<usize>, row: V) {
        answers.add(index, row);
    }
}

#[diagnostic::do_not_recommend]
impl<R, V> RowOfAnswer<R, V, NoKeyFails> for Option<V> {
    const IS_OPTIONAL: bool = true;

    fn add_to<K>(answers: &mut Answers<'_, K, R, V, NoKeyFails>, index: Option<usize>, row: Self) {
        match row {
            Some(value) => answers.add(index, value),
            None => answers.tally.add_none(index),
        }
    }
}

macro_rules! results_for_each_key {
    ($($success:ty: $is_optional:literal),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, V, E> RowOfAnswer<Result<T, E>, V, SomeKeysFail> for Result<$success, E>
        where
            Result<T, E>: Send + 'static,
        {
            const IS_OPTIONAL: bool = $is_optional;

            fn add_to<K>(
                answers: &mut Answers<'_, K, Result<T, E>, V, SomeKeysFail>,
                index: Option<usize>,
                row: Self,
            ) {
                match row.map(Option::<V>::from) {
                    Ok(Some(value)) => answers.add(index, value),
                    Ok(None) => answers.tally.add_none(index),
                    Err(error) => answers.add_error(index, Err(error)),
                }
            }
        }
    )*};
}

results_for_each_key!(V: false, Option<V>: true);

#[diagnostic::on_unimplemented(
    message = "the batch function returns `{Self}`, which does not map `{K}` to `{V}`",
    label = "this must return a `HashMap`, a `BTreeMap` or a `Vec` of `({K}, {V})`",
    note = "if it returns rows, say which key each answers: `row_key = |row| row.id` for one row per key, \
        `group_by = |row| row.owner` for several, or `positional` for one value per key in key order",
    note = "a `Result` for each key must have this function's own error type, which must be `Send + 'static`"
)]
pub trait MapOfAnswers<K, R, V, P, How> {
    /// `K`, or a borrowed form of it.
    type Key: ?Sized;

    fn add_to(answers: &mut Answers<'_, K, R, V, P>, how: PhantomData<How>, map: Self);
    /// Under `match_by`, where generated code finds the index.
    fn add_matched(
        answers: &mut Answers<'_, K, R, V, P>,
        how: PhantomData<How>,
        map: Self,
        index_of: impl Fn(&Self::Key) -> Option<usize>,
    );
}

#[diagnostic::do_not_recommend]
impl<M, K, R, V, P, Key, Row, How> MapOfAnswers<K, R, V, P, How> for M
where
    M: IntoIterator<Item = (Key, Row)>,
    Key: KeyOfMap<K, How>,
    K: Borrow<Key::Key>,
    Row: RowOfAnswer<R, V, P>,
{
    type Key = Key::Key;

    fn add_to(answers: &mut Answers<'_, K, R, V, P>, _: PhantomData<How>, map: M) {
        if Row::IS_OPTIONAL {
            answers.tally.expect_none();
        }
        for (key, row) in map {
            let index = answers.index_of(key.key());
            Row::add_to(answers, index, row);
        }
    }

    fn add_matched(
        answers: &mut Answers<'_, K, R, V, P>,
        _: PhantomData<How>,
        map: M,
        index_of: impl Fn(&Self::Key) -> Option<usize>,
    ) {
        if Row::IS_OPTIONAL {
            answers.tally.expect_none();
        }
        for (key, row) in map {
            Row::add_to(answers, index_of(key.key()), row);
        }
    }
}

/// `K`, or a reference such as the `&str` that the batch function was lent.
pub trait KeyOfMap<K, How> {
    type Key: Hash + Eq + ?Sized;

    fn key(&self) -> &Self::Key;
}

impl<K: Hash + Eq> KeyOfMap<K, AsStored> for K {
    type Key = K;

    fn key(&self) -> &K {
        self
    }
}

impl<K: Borrow<Q>, Q: Hash + Eq + ?Sized> KeyOfMap<K, Borrowed> for &Q {
    type Key = Q;

    fn key(&self) -> &Q {
        self
    }
}

/// Marks a key that is itself a reference. Both impls above fit such a key, and the compiler would
/// not choose, so `keys.how_returned()` names this third way for it, and leaves `How` open otherwise.
pub struct Static;

impl<Q: ?Sized> Keys<&'static Q> {
    pub fn how_returned(&self) -> PhantomData<Static> {
        PhantomData
    }
}

pub trait OwnedKeys {
    fn how_returned<How>(&self) -> PhantomData<How> {
        PhantomData
    }
}

impl<K> OwnedKeys for Keys<K> {}

impl<Q: Hash + Eq + ?Sized> KeyOfMap<&'static Q, Static> for &Q {
    type Key = Q;

    fn key(&self) -> &Q {
        self
    }
}

impl<Q: Hash + Eq + ?Sized> KeyOfMap<&'static Q, Static> for &&Q {
    type Key = Q;

    fn key(&self) -> &Q {
        self
    }
}

/// Only a `Vec`: a map's or a set's order would hand callers each other's values.
#[diagnostic::on_unimplemented(
    message = "with `positional` the batch function must return `Vec<{V}>` or `Vec<Option<{V}>>`, not `{Self}`",
    label = "this must give one value per key, in key order",
    note = "a `Result` for each key must have this function's own error type, which must be `Send + 'static`"
)]
pub trait PositionalAnswers<R, V, P> {
    fn add_to<K: Clone + 'static>(answers: &mut Answers<'_, K, R, V, P>, rows: Self);
}

#[diagnostic::do_not_recommend]
impl<R, V, P, Rows> PositionalAnswers<R, V, P> for Rows
where
    Rows: IsVec<Row: RowOfAnswer<R, V, P>>,
{
    fn add_to<K: Clone + 'static>(answers: &mut Answers<'_, K, R, V, P>, rows: Self) {
        let (keys, rows) = (answers.keys, rows.into_vec());
        answers.tally.is_matched_by_equality = false;
        if answers.tally.check_count(rows.len()) {
            for (position, row) in rows.into_iter().enumerate() {
                RowOfAnswer::add_to(answers, Some(keys.index_at(position)), row);
            }
        }
    }
}

/// The compiler would quote an impl that names `Vec` itself, when the rows are of the wrong type.
pub trait IsVec {
    type Row;

    fn into_vec(self) -> Vec<Self::Row>;
}

impl<Row> IsVec for Vec<Row> {
    type Row = Row;

    fn into_vec(self) -> Self {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "`group_by` gives each caller a `Vec<{Row}>`, but this function returns `{Self}`",
    label = "this gathers several rows for each key",
    note = "for one row per key, use `row_key = |row| ..`"
)]
pub trait GroupOfRows<Row>: Sized {
    fn add_groups<K, R>(groups: Groups<Row>, answers: &mut Answers<'_, K, R, Self, NoKeyFails>);
}

#[diagnostic::do_not_recommend]
impl<Row> GroupOfRows<Row> for Vec<Row> {
    fn add_groups<K, R>(groups: Groups<Row>, answers: &mut Answers<'_, K, R, Self, NoKeyFails>) {
        answers.tally.is_grouped = true;
        let mut has_absent_key = false;
        for (index, rows) in groups.0.into_iter().enumerate() {
            has_absent_key |= rows.is_empty();
            if !rows.is_empty() {
                answers.add(Some(index), rows);
            }
        }
        if has_absent_key {
            answers.tally.when_absent = answers.keep(Vec::new());
        }
    }
}
