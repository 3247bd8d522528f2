//! The keys of sealed batches that callers may still merge with: full batches that wait for a
//! slot, and running ones under `share_in_flight`. Most batches are never listed here.

use hashbrown::HashTable;

use super::BatchId;
use crate::collapser::batch::Batch;
use crate::collapser::keys::{KeyHash, Slot};

type Entry = (KeyHash, BatchId, Slot);

#[derive(Default)]
pub(super) struct SealedKeys(HashTable<Entry>);

impl SealedKeys {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn find(
        &self,
        hash: KeyHash,
        is_at: impl Fn(BatchId, Slot) -> bool,
    ) -> Option<(BatchId, Slot)> {
        let is_match = |&(stored, id, slot): &Entry| stored == hash && is_at(id, slot);
        let &(_, id, slot) = self.0.find(hash.widened(), is_match)?;
        Some((id, slot))
    }

    pub(super) fn list(&mut self, batch: &Batch) {
        for (hash, slot) in batch.sealed_keys().entries() {
            let rehash = |(hash, ..): &Entry| hash.widened();
            self.0
                .insert_unique(hash.widened(), (hash, batch.id, slot), rehash);
        }
    }

    pub(super) fn unlist(&mut self, batch: &Batch) {
        if self.0.is_empty() {
            return;
        }
        for (hash, slot) in batch.sealed_keys().entries() {
            let is_match = |entry: &Entry| *entry == (hash, batch.id, slot);
            if let Ok(entry) = self.0.find_entry(hash.widened(), is_match) {
                entry.remove();
            }
        }
        if self.0.is_empty() {
            self.0 = HashTable::new();
        }
    }
}
