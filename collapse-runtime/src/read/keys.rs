//! The distinct keys of a batch, in order of arrival.

use std::any::Any;
use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::mem;
use std::task::Waker;

use hashbrown::HashTable;

use super::machine::KeyIndex;
use crate::erased::{Erased, ONE_TYPE, unerase};
use crate::rt::unwind;

/// A key's hash, kept beside its index so that no table ever calls the user's `Hash`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub(super) fn of<Q: Hash + ?Sized>(key: &Q, hasher: &impl BuildHasher) -> Self {
        let hash = hasher.hash_one(key);
        Self((hash >> 32) as u32 ^ hash as u32)
    }

    /// The table takes its bucket from the low bits and its tag from the high ones.
    #[inline]
    pub(super) fn widened(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

/// A call on its way into a batch. What the batch does not take stays with the call.
pub(super) struct Newcomer<'a> {
    pub(super) hash: KeyHash,
    pub(super) key: &'a mut dyn NewKey,
    pub(super) weight: usize,
    pub(super) waker: Option<Waker>,
}

/// A caller's key on its way into an erased `Vec<K>`. It stays with the caller if it merges.
pub(crate) trait NewKey {
    fn new_list(&self, capacity: usize) -> Box<Erased>;
    fn equals(&self, list: &Erased, index: KeyIndex) -> bool;
    fn move_into(&mut self, list: &mut Erased);
    fn new_buffer(&self, capacity: usize) -> Box<dyn BufferedKeys>;
    fn as_any(&mut self) -> &mut dyn Any;
}

impl<K: Eq + Send + Sync + 'static> NewKey for Option<K> {
    fn new_list(&self, capacity: usize) -> Box<Erased> {
        Box::new(Vec::<K>::with_capacity(capacity))
    }

    fn equals(&self, list: &Erased, index: KeyIndex) -> bool {
        self.as_ref() == Some(&unerase::<Vec<K>>(list)[index as usize])
    }

    fn move_into(&mut self, list: &mut Erased) {
        let list = list.downcast_mut::<Vec<K>>().expect(ONE_TYPE);
        list.push(self.take().expect("a key joins one batch"));
    }

    fn new_buffer(&self, capacity: usize) -> Box<dyn BufferedKeys> {
        Box::new(Vec::<Self>::with_capacity(capacity))
    }

    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}

/// Keys that have not been compared with those of their batch yet.
pub(crate) trait BufferedKeys: Send {
    fn push(&mut self, key: &mut dyn NewKey);
    fn get(&mut self, index: usize) -> &mut dyn NewKey;
    /// A panic leaves the rest in place. A `Vec` would drop them as it unwound, and abort at a second.
    fn drop_one_by_one(&mut self);
    /// Empties it, unless that could run the user's `Drop`. Says whether it did.
    fn try_clear(&mut self) -> bool;
}

impl<K: Eq + Send + Sync + 'static> BufferedKeys for Vec<Option<K>> {
    fn push(&mut self, key: &mut dyn NewKey) {
        let key: &mut Option<K> = key.as_any().downcast_mut().expect(ONE_TYPE);
        self.push(key.take());
    }

    fn get(&mut self, index: usize) -> &mut dyn NewKey {
        &mut self[index]
    }

    fn drop_one_by_one(&mut self) {
        while self.pop().is_some() {}
    }

    fn try_clear(&mut self) -> bool {
        if !mem::needs_drop::<K>() || self.iter().all(Option::is_none) {
            self.clear();
        }
        self.is_empty()
    }
}

pub(super) struct KeySet {
    list: Box<Erased>,
    /// The first key is not in the table, so that a lone call need not allocate one.
    first: Option<KeyHash>,
    table: HashTable<(KeyHash, KeyIndex)>,
}

impl KeySet {
    #[inline]
    pub(super) fn for_keys_like(key: &dyn NewKey, capacity: usize) -> Self {
        Self {
            list: key.new_list(capacity),
            first: None,
            table: HashTable::with_capacity(capacity.saturating_sub(1)),
        }
    }

    pub(super) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.table.len()
    }

    pub(super) fn list(&self) -> &Erased {
        &*self.list
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, is_at: impl Fn(KeyIndex) -> bool) -> Option<KeyIndex> {
        if self.first == Some(hash) && is_at(0) {
            return Some(0);
        }
        let is_match = |&(stored, index): &(KeyHash, KeyIndex)| stored == hash && is_at(index);
        let &(_, index) = self.table.find(hash.widened(), is_match)?;
        Some(index)
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, hash: KeyHash, key: &mut dyn NewKey) -> KeyIndex {
        let index = self.len() as KeyIndex;
        key.move_into(&mut *self.list);
        match self.first {
            None => self.first = Some(hash),
            Some(_) => {
                _ = self
                    .table
                    .insert_unique(hash.widened(), (hash, index), |(hash, _)| hash.widened())
            }
        }
        index
    }

    /// The index of an equal key, or else the one that `key` is given. `None` if its `Eq` panics.
    #[inline]
    pub(super) fn find_or_insert(
        &mut self,
        hash: KeyHash,
        key: &mut dyn NewKey,
    ) -> Option<KeyIndex> {
        let has_panicked = Cell::new(false);
        let known = self.find(hash, |index| {
            let is_equal = unwind::catch(|| key.equals(self.list(), index));
            has_panicked.set(is_equal.is_err());
            is_equal.unwrap_or(true)
        });
        (!has_panicked.get()).then(|| known.unwrap_or_else(|| self.insert(hash, key)))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (KeyHash, KeyIndex)> {
        let first = self.first.map(|hash| (hash, 0));
        first.into_iter().chain(self.table.iter().copied())
    }
}
