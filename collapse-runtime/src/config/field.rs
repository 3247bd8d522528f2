//! Deserializers that name their field in an error, which some formats (JSON for one) do not.

use serde::de::{Deserialize, Deserializer, Error};

macro_rules! named {
    ($($field:ident),*) => {$(
        pub(super) fn $field<'de, D, T>(deserializer: D) -> Result<T, D::Error>
        where
            D: Deserializer<'de>,
            T: Deserialize<'de>,
        {
            T::deserialize(deserializer)
                .map_err(|error| Error::custom(format_args!("`{}`: {error}", stringify!($field))))
        }
    )*};
}

named!(
    enabled,
    window_ms,
    max_wait_ms,
    min_batch_size,
    max_batch_size,
    max_batch_weight,
    max_concurrent_batches,
    max_concurrent_fallbacks,
    max_requests_per_second,
    verify
);
named!(queue_capacity, retries, backoff_ms, max_backoff_ms);
