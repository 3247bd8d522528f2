//! The distinct keys of a batch, in order of arrival.

use hashbrown::HashTable;

use super::{Erased, ONE_TYPE, unerase};

/// A key's position in its batch, and so the position of its answer.
pub(crate) type Slot = u32;

/// A key's hash, kept beside its slot so that no table ever calls the user's `Hash`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub(super) fn new(hash: u64) -> Self {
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
    fn equals(&self, list: &Erased, slot: Slot) -> bool;
    fn move_into(&mut self, list: &mut Erased);
}

impl<K: Eq + Send + Sync + 'static> NewKey for Option<K> {
    fn new_list(&self, capacity: usize) -> Box<Erased> {
        Box::new(Vec::<K>::with_capacity(capacity))
    }

    fn equals(&self, list: &Erased, slot: Slot) -> bool {
        self.as_ref() == Some(&unerase::<Vec<K>>(list)[slot as usize])
    }

    fn move_into(&mut self, list: &mut Erased) {
        let list = list.downcast_mut::<Vec<K>>().expect(ONE_TYPE);
        list.push(self.take().expect("a key joins one batch"));
    }
}

pub(super) struct KeySet {
    list: Box<Erased>,
    index: HashTable<(KeyHash, Slot)>,
}

impl KeySet {
    pub(super) fn for_keys_like(key: &dyn NewKey, capacity: usize) -> Self {
        Self {
            list: key.new_list(capacity),
            index: HashTable::with_capacity(capacity),
        }
    }

    pub(super) fn list(&self) -> &Erased {
        &*self.list
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, is_at: impl Fn(Slot) -> bool) -> Option<Slot> {
        let is_match = |&(stored, slot): &(KeyHash, Slot)| stored == hash && is_at(slot);
        let &(_, slot) = self.index.find(hash.widened(), is_match)?;
        Some(slot)
    }

    #[inline]
    pub(super) fn find_or_insert(&mut self, hash: KeyHash, key: &mut dyn NewKey) -> Slot {
        if let Some(slot) = self.find(hash, |slot| key.equals(self.list(), slot)) {
            return slot;
        }
        let slot = self.index.len() as Slot;
        key.move_into(&mut *self.list);
        self.index
            .insert_unique(hash.widened(), (hash, slot), |(hash, _)| hash.widened());
        slot
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (KeyHash, Slot)> {
        self.index.iter().copied()
    }
}
