//! The batch that this thread last joined.
//!
//! A batch's callers are woken together, so a thread's next call mostly joins the same batch as its
//! last. Such a call writes neither to the map's lock nor to the group's count, which all threads
//! share, and it has its own reference to the batch before it takes the group's lock.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use super::batch::Batch;

#[derive(Default)]
struct Recent {
    fingerprint: u64,
    /// Kept only once its group has come up twice in a row, so that scattered calls pay nothing.
    batch: Weak<Batch>,
}

thread_local! {
    static RECENT: RefCell<Recent> = const { RefCell::new(Recent { fingerprint: 0, batch: Weak::new() }) };
}

/// It may have ended, and may belong to any function, runtime and scope.
#[inline]
pub(super) fn batch() -> Option<Arc<Batch>> {
    RECENT
        .try_with(|recent| recent.borrow().batch.upgrade())
        .ok()?
}

pub(super) fn remember(batch: &Arc<Batch>) {
    let fingerprint = batch.group.fingerprint;
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        recent.batch = match mem::replace(&mut recent.fingerprint, fingerprint) == fingerprint {
            true => Arc::downgrade(batch),
            false => Weak::new(),
        };
    });
}

pub(super) fn forget() {
    let _ = RECENT.try_with(RefCell::take);
}
