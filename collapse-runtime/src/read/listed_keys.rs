//! The keys of sealed batches that callers may still merge with: full batches that wait for a
//! slot, and running ones under `share_in_flight`. Most batches are never listed here.

use hashbrown::HashTable;

use super::keys::{KeyHash, KeySet};
use super::machine::{BatchId, KeyIndex};

type Entry = (KeyHash, BatchId, KeyIndex);

#[derive(Default)]
pub(super) struct ListedKeys(HashTable<Entry>);

impl ListedKeys {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn find(
        &self,
        hash: KeyHash,
        is_at: impl Fn(BatchId, KeyIndex) -> bool,
    ) -> Option<(BatchId, KeyIndex)> {
        if self.0.is_empty() {
            return None;
        }
        let is_match = |&(stored, id, index): &Entry| stored == hash && is_at(id, index);
        let &(_, id, index) = self.0.find(hash.widened(), is_match)?;
        Some((id, index))
    }

    pub(super) fn list(&mut self, id: BatchId, keys: &KeySet) {
        for (hash, index) in keys.entries() {
            let rehash = |(hash, ..): &Entry| hash.widened();
            self.0
                .insert_unique(hash.widened(), (hash, id, index), rehash);
        }
    }

    pub(super) fn unlist(&mut self, id: BatchId, keys: &KeySet) {
        for (hash, index) in keys.entries() {
            let is_match = |entry: &Entry| *entry == (hash, id, index);
            if let Ok(entry) = self.0.find_entry(hash.widened(), is_match) {
                entry.remove();
            }
        }
        if self.0.is_empty() {
            self.0 = HashTable::new();
        }
    }
}
