//! What the engine and a call of the batch function tell each other.

use std::hash::Hash;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::batch::Batch;
use super::keys::KeyHash;
use super::{Cause, Erased, Outcome, Slot};

/// The caller's way to call the batch function, with its own `self` and arguments.
pub(crate) trait Fetch {
    fn start(&mut self, keys: Sent);
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Report>;
    /// Drops the batch future, if there is one.
    fn stop(&mut self);
}

/// The keys for one call of the batch function.
pub(crate) struct Sent {
    pub(super) batch: Arc<Batch>,
    /// `None` if every key of the batch is still wanted.
    pub(crate) subset: Option<Box<[Slot]>>,
}

impl Sent {
    /// All keys of the batch, wanted or not, as a `Vec<K>`.
    #[inline]
    pub(crate) fn list(&self) -> &Erased {
        self.batch.sealed_keys().list()
    }

    pub(crate) fn find<Q: Hash + ?Sized>(
        &self,
        key: &Q,
        is_at: &dyn Fn(Slot) -> bool,
    ) -> Option<Slot> {
        self.find_hashed(self.batch.group.function.hash(key), is_at)
    }

    fn find_hashed(&self, hash: KeyHash, is_at: &dyn Fn(Slot) -> bool) -> Option<Slot> {
        self.batch.sealed_keys().find(hash, is_at)
    }
}

/// How a call of the batch function ended.
pub struct Report {
    pub(crate) outcome: Outcome,
    /// What to log.
    pub(crate) problem: Option<String>,
}

impl Report {
    pub(super) fn panicked(message: &str) -> Self {
        Self {
            outcome: Outcome::Failed(Cause::Panic),
            problem: Some(format!("panicked: {message}")),
        }
    }
}
