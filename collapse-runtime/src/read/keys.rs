//! The distinct keys of a batch, in order of arrival.

use std::any::Any;
use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::task::Waker;

use hashbrown::HashTable;

use super::machine::{CallerId, KeyIndex};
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
pub(crate) struct Newcomer<'a> {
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
    fn new_buffer(&self, capacity: usize) -> Box<dyn BufferedCalls>;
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

    fn new_buffer(&self, capacity: usize) -> Box<dyn BufferedCalls> {
        Box::new(Buffered::<K> {
            calls: Vec::with_capacity(capacity),
            joined: 0,
        })
    }

    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}

/// Puts a buffered call into its batch.
pub(super) type Join<'a> = dyn FnMut(KeyHash, &mut dyn NewKey, Option<Waker>) + 'a;

/// Calls whose keys have not been compared with those of their batch yet, in order of their ids.
pub(crate) trait BufferedCalls: Send {
    fn push(&mut self, id: CallerId, newcomer: &mut Newcomer<'_>);
    /// Has calls join for as long as they have the ids from `next` on. Gives the id after theirs.
    fn join_from(&mut self, next: CallerId, join: &mut Join<'_>) -> CallerId;
    /// A panic leaves the rest in place. A `Vec` would drop them as it unwound, and abort at a second.
    fn drop_one_by_one(&mut self);
}

struct Buffered<K> {
    calls: Vec<(CallerId, KeyHash, Option<K>, Option<Waker>)>,
    joined: usize,
}

impl<K: Eq + Send + Sync + 'static> BufferedCalls for Buffered<K> {
    fn push(&mut self, id: CallerId, newcomer: &mut Newcomer<'_>) {
        let key: &mut Option<K> = newcomer.key.as_any().downcast_mut().expect(ONE_TYPE);
        self.calls
            .push((id, newcomer.hash, key.take(), newcomer.waker.take()));
    }

    fn join_from(&mut self, mut next: CallerId, join: &mut Join<'_>) -> CallerId {
        while let Some((_, hash, key, waker)) =
            self.calls.get_mut(self.joined).filter(|it| it.0 == next)
        {
            join(*hash, key, waker.take());
            (self.joined, next) = (self.joined + 1, next + 1);
        }
        next
    }

    fn drop_one_by_one(&mut self) {
        while self.calls.pop().is_some() {}
    }
}

pub(super) struct KeySet {
    list: Box<Erased>,
    table: HashTable<(KeyHash, KeyIndex)>,
}

impl KeySet {
    #[inline]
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

    #[inline(always)]
    pub(super) fn insert(&mut self, hash: KeyHash, key: &mut dyn NewKey) -> KeyIndex {
        let index = self.len() as KeyIndex;
        key.move_into(&mut *self.list);
        let rehash = |(hash, _): &(KeyHash, KeyIndex)| hash.widened();
        self.table
            .insert_unique(hash.widened(), (hash, index), rehash);
        index
    }

    /// The index of an equal key, or else the one that `key` is given. If its `Eq` panics, the
    /// error is the index of the key that it was compared with.
    #[inline]
    pub(super) fn find_or_insert(
        &mut self,
        hash: KeyHash,
        key: &mut dyn NewKey,
    ) -> Result<KeyIndex, KeyIndex> {
        let has_panicked = Cell::new(false);
        let known = self.find(hash, |index| {
            let is_equal = unwind::catch(|| key.equals(self.list(), index));
            has_panicked.set(is_equal.is_err());
            is_equal.unwrap_or(true)
        });
        match known {
            Some(other) if has_panicked.get() => Err(other),
            Some(equal) => Ok(equal),
            None => Ok(self.insert(hash, key)),
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (KeyHash, KeyIndex)> {
        self.table.iter().copied()
    }
}
