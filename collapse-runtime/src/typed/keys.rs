//! A batch's keys, in the form that the batch function takes.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, Hash};

use crate::collapser::{Sent, Slot, unerase};

pub struct Keys<K> {
    sent: Sent,
    /// A copy of the keys that are still wanted, if some are not.
    subset: Option<Vec<K>>,
}

impl<K: Clone + 'static> Keys<K> {
    pub(super) fn new(sent: Sent) -> Self {
        let all = unerase::<Vec<K>>(sent.list());
        let copy = |slots: &[Slot]| {
            slots
                .iter()
                .map(|slot| all[*slot as usize].clone())
                .collect()
        };
        Self {
            subset: sent.subset.as_deref().map(copy),
            sent,
        }
    }

    pub(super) fn all(&self) -> &[K] {
        unerase::<Vec<K>>(self.sent.list())
    }

    pub(super) fn wanted(&self) -> &[K] {
        self.subset.as_deref().unwrap_or_else(|| self.all())
    }

    /// The slot of the key at `position` among those sent.
    pub(super) fn slot_at(&self, position: usize) -> usize {
        self.sent
            .subset
            .as_ref()
            .map_or(position, |slots| slots[position] as usize)
    }

    /// The slot of `key`, which `all` is passed in to spare a downcast for each row.
    pub(super) fn slot_of<Q>(&self, all: &[K], key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let slot = self
            .sent
            .find(key, &|slot| all[slot as usize].borrow() == key)?;
        Some(slot as usize)
    }

    pub fn to_vec(&self) -> Vec<K> {
        self.wanted().to_vec()
    }

    pub fn lend<'k, 's, A, How>(&'k self, storage: &'s mut A::Storage) -> A
    where
        A: KeysArgument<'k, 's, K, How>,
    {
        A::from_keys(self.wanted(), storage)
    }

    pub fn lend_in_order<'k, 's, A, How>(&'k self, storage: &'s mut A::Storage) -> A
    where
        A: KeysArgument<'k, 's, K, How> + InOrder,
    {
        self.lend(storage)
    }
}

/// `How` keeps apart impls that would overlap if a key could be a reference.
#[diagnostic::on_unimplemented(
    message = "the batch function takes `{Self}`, but the keys are of type `{K}`",
    label = "this must take `&[{K}]` or `Vec<{K}>` in place of the key",
    note = "it may also take `HashSet<K>`, `BTreeSet<K>`, `&[&K]`, `Vec<&K>` or `&[&str]`",
    note = "to convert the keys, write a closure: `batch = |keys| self.load_many(convert(keys))`"
)]
pub trait KeysArgument<'k, 's, K, How> {
    /// Where an argument that borrows a new collection keeps it.
    type Storage: Default;

    fn from_keys(keys: &'k [K], storage: &'s mut Self::Storage) -> Self;
}

pub struct AsStored;
pub struct Borrowed;

#[diagnostic::do_not_recommend]
impl<'k, K> KeysArgument<'k, '_, K, AsStored> for &'k [K] {
    type Storage = ();

    fn from_keys(keys: &'k [K], (): &mut ()) -> Self {
        keys
    }
}

#[diagnostic::do_not_recommend]
impl<K: Clone> KeysArgument<'_, '_, K, AsStored> for Vec<K> {
    type Storage = ();

    fn from_keys(keys: &[K], (): &mut ()) -> Self {
        keys.to_vec()
    }
}

#[diagnostic::do_not_recommend]
impl<K: Clone + Hash + Eq, S: BuildHasher + Default> KeysArgument<'_, '_, K, AsStored>
    for HashSet<K, S>
{
    type Storage = ();

    fn from_keys(keys: &[K], (): &mut ()) -> Self {
        keys.iter().cloned().collect()
    }
}

#[diagnostic::do_not_recommend]
impl<K: Clone + Ord> KeysArgument<'_, '_, K, AsStored> for BTreeSet<K> {
    type Storage = ();

    fn from_keys(keys: &[K], (): &mut ()) -> Self {
        keys.iter().cloned().collect()
    }
}

#[diagnostic::do_not_recommend]
impl<'k, K: Borrow<Q>, Q: ?Sized> KeysArgument<'k, '_, K, Borrowed> for Vec<&'k Q> {
    type Storage = ();

    fn from_keys(keys: &'k [K], (): &mut ()) -> Self {
        keys.iter().map(K::borrow).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<'k, 's, K: Borrow<Q>, Q: ?Sized> KeysArgument<'k, 's, K, Borrowed> for &'s [&'k Q] {
    type Storage = Vec<&'k Q>;

    fn from_keys(keys: &'k [K], storage: &'s mut Vec<&'k Q>) -> Self {
        storage.extend(keys.iter().map(K::borrow));
        storage
    }
}

#[diagnostic::on_unimplemented(
    message = "`positional` matches values to keys by order, but `{Self}` has no order of arrival",
    label = "this takes its keys as a set",
    note = "take `&[K]` or `Vec<K>`, or return a map, or use `row_key = |row| ..`"
)]
pub trait InOrder {}

#[diagnostic::do_not_recommend]
impl<T> InOrder for &[T] {}

#[diagnostic::do_not_recommend]
impl<T> InOrder for Vec<T> {}
