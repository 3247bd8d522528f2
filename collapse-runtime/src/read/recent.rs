//! Where this thread's last call went.
//!
//! A batch's callers are woken together, so a thread's next call mostly goes where its last did. Such
//! a call hashes no scope, and does not write to the map's lock, which all threads share.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use super::partition::{Buffer, Partition};

struct Recent {
    fingerprint: u64,
    /// Kept only once it has come up twice in a row, so that scattered calls pay nothing.
    partition: Weak<Partition>,
    buffer: Weak<Buffer>,
}

thread_local! {
    static RECENT: RefCell<Recent> = const {
        RefCell::new(Recent { fingerprint: 0, partition: Weak::new(), buffer: Weak::new() })
    };
}

/// It may have retired, and may belong to any function, runtime and scope.
#[inline]
pub(super) fn partition() -> Option<Arc<Partition>> {
    RECENT
        .try_with(|recent| recent.borrow().partition.upgrade())
        .ok()?
}

/// It may have been merged, and may belong to any function, runtime and scope.
#[inline]
pub(super) fn buffer() -> Option<Arc<Buffer>> {
    RECENT
        .try_with(|recent| recent.borrow().buffer.upgrade())
        .ok()?
}

pub(super) fn remember_partition(partition: &Arc<Partition>) {
    let fingerprint = partition.key.fingerprint;
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        if mem::replace(&mut recent.fingerprint, fingerprint) == fingerprint {
            recent.partition = Arc::downgrade(partition);
        } else {
            (recent.partition, recent.buffer) = (Weak::new(), Weak::new());
        }
    });
}

pub(super) fn remember_buffer(buffer: &Arc<Buffer>) {
    let _ = RECENT.try_with(|recent| recent.borrow_mut().buffer = Arc::downgrade(buffer));
}
