//! A batch's keys, in the form that the batch function takes.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use crate::erased::unerase;
use crate::read::{KeyIndex, Sent};

pub struct Keys<K> {
    sent: Sent,
    /// A copy of the keys that are still wanted, if some are not.
    subset: Option<Vec<K>>,
}

impl<K: Clone + 'static> Keys<K> {
    pub(super) fn new(sent: Sent) -> Self {
        let all = unerase::<Vec<K>>(sent.list());
        let copy = |indices: &[KeyIndex]| {
            indices
                .iter()
                .map(|index| all[*index as usize].clone())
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

    pub fn wanted(&self) -> &[K] {
        self.subset.as_deref().unwrap_or_else(|| self.all())
    }
}

impl<K> Keys<K> {
    /// Does nothing, except that after a mistake in the key the result's type is unknown too.
    pub fn via<T>(&self, value: T) -> T {
        value
    }

    pub(super) fn sent(&self) -> &Sent {
        &self.sent
    }

    /// The index of the key at `position` among those sent.
    pub fn index_at(&self, position: usize) -> usize {
        self.sent
            .subset
            .as_ref()
            .map_or(position, |indices| indices[position] as usize)
    }

    /// The index of `key`, which `all` is passed in to spare a downcast for each row.
    pub(super) fn index_of<Q>(&self, all: &[K], key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let index = self
            .sent
            .find(key, |index| all[index as usize].borrow() == key)?;
        Some(index as usize)
    }
}

/// Records the type `A` in which the batch function takes its keys.
pub struct Taken<K, A, How>(PhantomData<fn(K, A) -> How>);

impl<K, A, How> Taken<K, A, How> {
    pub const NEW: Self = Self(PhantomData);
}

/// `(&taken).settle()` tries this first, so a parameter such as `impl IntoIterator`, whose type the
/// call left open, becomes a `Vec`.
impl<K> Taken<K, Vec<K>, AsStored> {
    pub fn settle(&self) -> AsStored {
        Passed
    }
}

/// Tried second. A key that is itself a reference, such as an alias of `&'static str`, could be
/// passed either way, and the compiler would not choose.
pub trait SliceOfKeys {
    fn settle(&self) -> AsStored {
        Passed
    }
}

impl<K> SliceOfKeys for Taken<K, &[K], AsStored> {}

pub trait Declared<How: Default> {
    fn settle(&self) -> How {
        How::default()
    }
}

impl<K, A, How: Default> Declared<How> for &Taken<K, A, How> {}

/// Whether keys are passed as they are stored or by reference. It is unknown after a mistake.
#[derive(Default)]
pub struct Passed<const BY_REFERENCE: bool>;

pub type AsStored = Passed<false>;
pub type Borrowed = Passed<true>;

impl<const BY_REFERENCE: bool> Passed<BY_REFERENCE> {
    pub fn checked<K>(self, keys: &Keys<K>) -> &Keys<K> {
        keys
    }
}

/// `How` keeps apart impls that overlap where a key is a reference.
#[diagnostic::on_unimplemented(
    message = "the batch function takes `{Self}`, but the keys are of type `{K}`",
    label = "this must take `&[{K}]` or `Vec<{K}>` in place of the key",
    note = "it may also take `HashSet<K>`, `BTreeSet<K>`, `&[&K]`, `Vec<&K>` or `&[&str]`",
    note = "if only one argument is the key, name it: `key = id`",
    note = "to convert the keys, write a closure: `batch = |keys| self.load_many(convert(keys))`"
)]
pub trait KeysArgument<'k, 's, K, How>: Sized {
    /// Where an argument that borrows a new collection keeps it.
    type Storage: Default;

    fn from_keys(keys: &'k [K], storage: &'s mut Self::Storage) -> Self;

    fn lend(keys: &'k [K], storage: &'s mut Self::Storage, _: &Taken<K, Self, How>) -> Self {
        Self::from_keys(keys, storage)
    }
}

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
pub trait KeysInOrder: Sized {
    fn check(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T> KeysInOrder for &[T] {}

#[diagnostic::do_not_recommend]
impl<T> KeysInOrder for Vec<T> {}
