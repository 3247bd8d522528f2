//! The map in which calls find each other. A partition leaves it when its last batch ends.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use foldhash::fast::{FixedState, SeedableRandomState};
use smallvec::SmallVec;

use crate::erased::{Part, StoredParts};
use crate::rt::RuntimeId;

/// A map that never held more partitions than this keeps its capacity.
const SMALL: usize = 64;

/// The batches of one function, runtime and scope.
pub trait Partition: Send + Sync + 'static {
    /// Writes end in the body for reasons of their own, and so get their own advice.
    const IS_FOR_WRITES: bool = false;

    fn key(&self) -> &PartitionKey;
    /// The calls that wait for a batch now.
    fn waiting(&self) -> usize;
}

/// The runtime and the scope that a partition serves.
#[expect(
    missing_debug_implementations,
    reason = "only generated code can name it"
)]
pub struct PartitionKey {
    pub(crate) runtime: RuntimeId,
    /// The hash of both.
    pub(crate) fingerprint: u64,
    scope: StoredParts,
    /// Stored parts cannot be compared with each other. These show in which of them scopes differ.
    pub(super) part_hashes: SmallVec<[u32; 4]>,
}

impl PartitionKey {
    #[inline]
    pub(crate) fn equals(&self, runtime: RuntimeId, scope: &[&dyn Part]) -> bool {
        self.runtime == runtime && self.scope.equals(scope)
    }
}

pub(crate) struct Partitions<P> {
    /// Keyed by fingerprint, so that removing a partition runs none of the user's code.
    map: DashMap<u64, SmallVec<[Arc<P>; 1]>, FixedState>,
    len: AtomicUsize,
    /// The greatest `len` since the map last shrank, if that is over [`SMALL`].
    peak: AtomicUsize,
}

impl<P> Default for Partitions<P> {
    fn default() -> Self {
        Self {
            map: DashMap::default(),
            len: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        }
    }
}

impl<P: Partition> Partitions<P> {
    /// The partition may have retired.
    pub(super) fn find_or_insert(
        &self,
        hasher: &SeedableRandomState,
        runtime: RuntimeId,
        scope: &[&dyn Part],
        new: impl FnOnce(PartitionKey) -> Arc<P>,
    ) -> Arc<P> {
        let (mut hasher_of_all, mut part_hashes) = (hasher.build_hasher(), SmallVec::new());
        runtime.hash(&mut hasher_of_all);
        for part in scope {
            let mut hasher = hasher.build_hasher();
            part.hash_into(&mut hasher);
            let hash = hasher.finish();
            hasher_of_all.write_u64(hash);
            part_hashes.push(hash as u32);
        }
        let fingerprint = hasher_of_all.finish();
        let is_match = |partition: &&Arc<P>| partition.key().equals(runtime, scope);
        let find = |bucket: &[Arc<P>]| bucket.iter().find(is_match).cloned();
        if let Some(found) = self.map.get(&fingerprint).and_then(|bucket| find(&bucket)) {
            return found;
        }

        let partition = new(PartitionKey {
            runtime,
            fingerprint,
            scope: StoredParts::new(scope),
            part_hashes,
        });
        let mut bucket = self.map.entry(fingerprint).or_default();
        if let Some(found) = find(&bucket) {
            return found;
        }
        bucket.push(Arc::clone(&partition));
        let len = self.len.fetch_add(1, Relaxed) + 1;
        drop(bucket);
        if len > SMALL {
            self.peak.fetch_max(len, Relaxed);
        }
        partition
    }

    /// Does nothing if the partition has already been removed.
    pub(crate) fn remove(&self, partition: &P) {
        let mut was_present = false;
        let fingerprint = partition.key().fingerprint;
        self.map.remove_if_mut(&fingerprint, |_, bucket| {
            let len = bucket.len();
            bucket.retain(|other| !ptr::eq(&**other, partition));
            was_present = bucket.len() < len;
            bucket.is_empty()
        });
        if !was_present {
            return;
        }
        let len = self.len.fetch_sub(1, Relaxed) - 1;
        let peak = self.peak.load(Relaxed);
        // Shrinking only after a fourfold fall keeps its cost constant for each partition.
        if peak > SMALL && len < peak / 4 {
            self.peak.store(len, Relaxed);
            self.map.shrink_to_fit();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub(crate) fn to_vec(&self) -> Vec<Arc<P>> {
        self.map.iter().flat_map(|bucket| bucket.clone()).collect()
    }
}
