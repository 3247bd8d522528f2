//! The map in which calls find each other. It holds a scope only while that scope has callers.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use smallvec::SmallVec;

use super::group::Group;
use super::{Function, recent};
use crate::erased::{Part, StoredParts};
use crate::rt::Mutex;
use crate::rt::{Runtime, RuntimeId};

/// A map that never held more groups than this keeps its capacity.
const SMALL: usize = 64;

#[derive(Default)]
pub(super) struct Groups {
    /// Keyed by hash, so that removing a group runs none of the user's code.
    map: DashMap<u64, SmallVec<[Arc<Group>; 1]>, foldhash::fast::FixedState>,
    len: AtomicUsize,
    /// The greatest `len` since the map last shrank.
    peak: AtomicUsize,
}

impl Groups {
    /// The group may have retired. Then [`remove`](Self::remove) it and ask again.
    pub(super) fn find_or_insert(
        &self,
        function: &'static Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
    ) -> Arc<Group> {
        let mut hasher = function.hasher.build_hasher();
        runtime.hash(&mut hasher);
        scope.iter().for_each(|part| part.hash_into(&mut hasher));
        let fingerprint = hasher.finish();
        let is_match = |group: &Group| group.serves(function, runtime, scope);
        let find = |bucket: &[Arc<Group>]| bucket.iter().find(|group| is_match(group)).cloned();
        if let Some(group) = self.map.get(&fingerprint).and_then(|bucket| find(&bucket)) {
            return group;
        }

        let runtime = Runtime::current().expect("the caller has found a runtime");
        let group = Arc::new(Group {
            queue: Mutex::default(),
            function,
            runtime_id: runtime.id(),
            runtime,
            scope: StoredParts::new(scope),
            fingerprint,
        });
        let mut bucket = self.map.entry(fingerprint).or_default();
        find(&bucket).unwrap_or_else(|| {
            bucket.push(Arc::clone(&group));
            self.peak
                .fetch_max(self.len.fetch_add(1, Relaxed) + 1, Relaxed);
            Arc::clone(&group)
        })
    }

    /// Does nothing if the group has already been removed.
    pub(super) fn remove(&self, group: &Group) {
        recent::forget();
        let mut was_present = false;
        self.map.remove_if_mut(&group.fingerprint, |_, bucket| {
            let len = bucket.len();
            bucket.retain(|other| !ptr::eq(&**other, group));
            was_present = bucket.len() < len;
            bucket.is_empty()
        });
        if !was_present {
            return;
        }
        let len = self.len.fetch_sub(1, Relaxed) - 1;
        let peak = self.peak.load(Relaxed);
        // Shrinking only after a fourfold fall keeps its cost constant per group.
        if peak > SMALL && len < peak / 4 {
            self.peak.store(len, Relaxed);
            self.map.shrink_to_fit();
        }
    }

    pub(super) fn to_vec(&self) -> Vec<Arc<Group>> {
        self.map.iter().flat_map(|bucket| bucket.clone()).collect()
    }
}
