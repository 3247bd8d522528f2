//! A Flusher's settings as users write them.

#[cfg(feature = "serde")]
use super::field;
use super::values::fields;

/// Overrides for the [`Flusher`](crate::Flusher)s of one name. A field left `None` keeps what the
/// builder was given.
///
/// The numbers mean what the [builder's methods](crate::flusher::Builder) of the same names do. The
/// number of lanes is not among them: changing it would move a key to another lane, past its own
/// queued items.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
#[non_exhaustive]
#[must_use = "settings do nothing until they are applied"]
pub struct FlusherSettings {
    /// The most items in a batch.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::max_batch_size"))]
    pub max_batch_size: Option<usize>,
    /// The most that a batch may weigh. It has effect only if the builder was told how to weigh.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::max_batch_weight"))]
    pub max_batch_weight: Option<usize>,
    /// How long a batch waits to fill.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::window_ms"))]
    pub window_ms: Option<u64>,
    /// The most items that each lane queues. Lowering it drops none.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::queue_capacity"))]
    pub queue_capacity: Option<usize>,
    /// The most attempts after the first. It has effect only if the builder was given `retries`,
    /// which is its author's word that the handler is safe to repeat.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::retries"))]
    pub retries: Option<u32>,
    /// The wait before the first retry.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::backoff_ms"))]
    pub backoff_ms: Option<u64>,
    /// Where that wait stops doubling.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::max_backoff_ms"))]
    pub max_backoff_ms: Option<u64>,
}

fields!(FlusherSettings {
    max_batch_size: usize,
    max_batch_weight: usize,
    window_ms: u64,
    queue_capacity: usize,
    retries: u32,
    backoff_ms: u64,
    max_backoff_ms: u64,
});

impl FlusherSettings {
    pub(super) fn problem(&self) -> Option<&'static str> {
        Some(if self.max_batch_size == Some(0) {
            "`max_batch_size` must be at least 1"
        } else if self.max_batch_weight == Some(0) {
            "`max_batch_weight` must be at least 1"
        } else if self.queue_capacity == Some(0) {
            "`queue_capacity` must be at least 1"
        } else {
            return None;
        })
    }
}
