//! The batch that this thread last joined.
//!
//! A batch's callers are woken together, so a thread's next call mostly joins the same batch as its
//! last. Such a call writes neither to the map's lock nor to the partition's count, which all threads
//! share, and it has its own reference to the batch before it takes the partition's lock.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use super::partition::{Batch, Buffer};

struct Recent {
    fingerprint: u64,
    /// Kept only once its partition has come up twice in a row, so that scattered calls pay nothing.
    batch: Weak<Batch>,
    buffer: Weak<Buffer>,
}

thread_local! {
    static RECENT: RefCell<Recent> = const { RefCell::new(Recent { fingerprint: 0, batch: Weak::new(), buffer: Weak::new() }) };
}

/// It may have ended, and may belong to any function, runtime and scope.
#[inline]
pub(super) fn batch() -> Option<Arc<Batch>> {
    RECENT
        .try_with(|recent| recent.borrow().batch.upgrade())
        .ok()?
}

/// It may have been merged, and may belong to any function, runtime and scope.
#[inline]
pub(super) fn buffer() -> Option<Arc<Buffer>> {
    RECENT
        .try_with(|recent| recent.borrow().buffer.upgrade())
        .ok()?
}

pub(super) fn remember_buffer(buffer: &Arc<Buffer>) {
    let _ = RECENT.try_with(|recent| recent.borrow_mut().buffer = Arc::downgrade(buffer));
}

pub(super) fn remember(batch: &Arc<Batch>) {
    let fingerprint = batch.partition.key.fingerprint;
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        recent.batch = match mem::replace(&mut recent.fingerprint, fingerprint) == fingerprint {
            true => Arc::downgrade(batch),
            false => Weak::new(),
        };
    });
}
