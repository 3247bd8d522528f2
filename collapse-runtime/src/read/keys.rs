//! The distinct keys of a batch, in order of arrival.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;

use super::machine::KeyIndex;
use crate::erased::{Erased, ONE_TYPE, unerase};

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

/// A caller's key on its way into an erased `Vec<K>`. It stays with the caller if it merges.
pub(crate) trait NewKey {
    fn new_list(&self, capacity: usize) -> Box<Erased>;
    fn equals(&self, list: &Erased, index: KeyIndex) -> bool;
    fn move_into(&mut self, list: &mut Erased);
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
}

pub(super) struct KeySet {
    list: Box<Erased>,
    table: HashTable<(KeyHash, KeyIndex)>,
}

impl KeySet {
    pub(super) fn for_keys_like(key: &dyn NewKey, capacity: usize) -> Self {
        Self {
            list: key.new_list(capacity),
            table: HashTable::with_capacity(capacity),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn list(&self) -> &Erased {
        &*self.list
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, is_at: impl Fn(KeyIndex) -> bool) -> Option<KeyIndex> {
        let is_match = |&(stored, index): &(KeyHash, KeyIndex)| stored == hash && is_at(index);
        let &(_, index) = self.table.find(hash.widened(), is_match)?;
        Some(index)
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: KeyHash, key: &mut dyn NewKey) -> KeyIndex {
        let index = self.table.len() as KeyIndex;
        key.move_into(&mut *self.list);
        self.table
            .insert_unique(hash.widened(), (hash, index), |(hash, _)| hash.widened());
        index
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (KeyHash, KeyIndex)> {
        self.table.iter().copied()
    }
}
