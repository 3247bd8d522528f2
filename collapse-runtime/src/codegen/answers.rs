//! Building a batch's [`Table`].

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;

use super::key_errors::{Copier, KeyError, SomeKeysFail};
use super::keys::Keys;
use super::output::Fetched;
use super::shape::{Carries, Shape};
use super::table::{Answer, Table, Values};
use super::tally::Tally;

/// `P` is inferred from the rows, and says whether a key can have an error of its own.
pub struct Answers<'a, K, R, V, P> {
    pub(super) keys: &'a Keys<K>,
    /// Kept to spare a downcast for each row.
    all_keys: &'a [K],
    pub(super) tally: Tally,
    values: Values<V>,
    /// How many of `values` came from no row.
    kept: usize,
    copy_error: Option<Copier<R>>,
    per_key: PhantomData<P>,
}

/// An inherent method is tried first, so this is the one for an error that is `Clone`.
impl<T: Clone, E: Clone, V> Shape<Result<T, E>, V>
where
    Result<T, E>: Carries<V>,
{
    pub fn answers<K: Clone + 'static, P>(
        self,
        keys: &Keys<K>,
    ) -> Answers<'_, K, Result<T, E>, V, P> {
        Answers::new(keys, Some(Result::clone))
    }
}

pub trait WithoutClone<R: Carries<V>, V>: Sized {
    fn answers<K: Clone + 'static, P>(self, keys: &Keys<K>) -> Answers<'_, K, R, V, P> {
        Answers::new(keys, None)
    }
}

impl<R: Carries<V>, V> WithoutClone<R, V> for Shape<R, V> {}

impl<'a, K: Clone + 'static, R: Carries<V>, V, P> Answers<'a, K, R, V, P> {
    fn new(keys: &'a Keys<K>, copy_error: Option<Copier<R>>) -> Self {
        let all_keys = keys.all();
        Self {
            keys,
            all_keys,
            tally: Tally::new(all_keys.len(), keys.sent(), R::IS_OPTIONAL),
            values: Values::with_capacity(all_keys.len()),
            kept: 0,
            copy_error,
            per_key: PhantomData,
        }
    }
}

impl<K, R, V, P> Answers<'_, K, R, V, P> {
    /// The index of a key that the batch returned, or `None` if it was not asked for that key.
    #[inline]
    pub(super) fn index_of<Q>(&mut self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        match self.keys.index_of(self.all_keys, key) {
            Some(index) if self.tally.was_sent(index) => Some(index),
            _ => {
                self.tally.add_stray(key);
                None
            }
        }
    }

    /// `index` is `None` for a row that answers nobody.
    #[inline]
    pub(super) fn add(&mut self, index: Option<usize>, value: V) {
        if self
            .tally
            .claim(index, Answer::Own(self.values.len() as u32))
        {
            self.values.push(value);
        }
    }

    pub fn groups<Row>(&self) -> Groups<Row> {
        let mut groups = Vec::new();
        groups.resize_with(self.all_keys.len(), Vec::new);
        Groups(groups)
    }

    /// Keeps `value` for the keys that get no row, and gives its place.
    pub(super) fn keep(&mut self, value: V) -> Answer {
        self.kept += 1;
        self.values.push(value);
        Answer::Common(self.values.len() as u32 - 1)
    }

    /// `on_missing = fallback`
    pub fn fall_back_when_absent(&mut self) {
        self.tally.on_missing = Some(Answer::MISSING);
    }

    /// `on_missing = || ..`
    pub fn fail_when_absent(&mut self) {
        self.tally.on_missing = Some(Answer::MissingError);
    }

    /// `on_missing = default`
    pub fn answer_when_absent(&mut self, found: Option<V>) {
        self.tally.on_missing = Some(match found {
            Some(value) => self.keep(value),
            None => Answer::Nothing,
        });
    }

    pub fn finish<E>(mut self) -> Fetched<E, P>
    where
        K: Hash,
        V: Send + Sync + 'static,
    {
        let with_value = self.values.len() - self.kept;
        let table = Table {
            directory: self.tally.take_directory(&self.all_keys, with_value),
            values: self.values,
        };
        Fetched::new(self.tally.report(Box::new(table)))
    }
}

impl<K, R: Send + 'static, V> Answers<'_, K, R, V, SomeKeysFail> {
    pub(super) fn add_error(&mut self, index: Option<usize>, error: R) {
        let error = KeyError::new(error, self.copy_error);
        self.tally.add_error(index, Box::new(error));
    }
}

/// The rows of each key, under `group_by`.
pub struct Groups<Row>(pub(super) Vec<Vec<Row>>);

impl<Row> Groups<Row> {
    pub fn add(&mut self, index: Option<usize>, row: Row) {
        if let Some(index) = index {
            self.0[index].push(row);
        }
    }
}
