//! When a batch is full, and how one is halved. Pure, and the same for reads and writes.

use std::time::Duration;

use crate::config::Limits;

/// How long a batch that is due may keep yielding while callers keep joining.
pub(crate) const MAX_YIELDING: Duration = Duration::from_millis(1);

/// Whether a batch of this many keys and this weight must leave now.
#[inline]
pub(crate) fn is_full(limits: &Limits, keys: usize, weight: usize) -> bool {
    keys >= limits.max_batch_size || weight >= limits.max_batch_weight
}

/// Whether a key that weighs `more` may join a batch that already has keys, of this `weight`.
#[inline]
pub(crate) fn has_room(limits: &Limits, weight: usize, more: usize) -> bool {
    weight.saturating_add(more) <= limits.max_batch_weight
}

/// Where to cut `len` keys or items in two.
pub(crate) fn midpoint(len: usize) -> usize {
    len / 2
}
