//! The partition of this thread's last call.
//!
//! A batch's callers are woken together, so a thread's next call mostly goes where its last did. Such
//! a call hashes no scope, and does not write to the map's lock, which all threads share.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use crate::erased::Erased;
use crate::rt::reentry::FunctionId;

struct Recent {
    fingerprint: u64,
    /// Kept only once it has come up twice in a row, so that scattered calls pay nothing.
    partition: Option<(FunctionId, Weak<Erased>)>,
}

thread_local! {
    static RECENT: RefCell<Recent> = const { RefCell::new(Recent { fingerprint: 0, partition: None }) };
}

/// It may have retired, and may belong to any runtime and scope.
#[inline]
pub(super) fn partition<P: Send + Sync + 'static>(function: FunctionId) -> Option<Arc<P>> {
    let recent = RECENT.try_with(|recent| match &recent.borrow().partition {
        Some((owner, partition)) if *owner == function => partition.upgrade(),
        _ => None,
    });
    recent.ok()??.downcast().ok()
}

pub(super) fn remember<P: Send + Sync + 'static>(
    function: FunctionId,
    partition: &Arc<P>,
    fingerprint: u64,
) {
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        let is_repeated = mem::replace(&mut recent.fingerprint, fingerprint) == fingerprint;
        recent.partition =
            is_repeated.then(|| (function, Arc::downgrade(partition) as Weak<Erased>));
    });
}
