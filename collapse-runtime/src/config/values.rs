//! The settings as users write them.

use std::{error, fmt};

#[cfg(feature = "serde")]
use super::field;

pub(crate) const DEFAULT_MAX_WAIT_MS: u64 = 500;

/// The target of every log about settings.
pub(super) const LOG_TARGET: &str = "collapse_runtime::settings";

/// Overrides for one function, or defaults for all. A field left `None` overrides nothing.
///
/// The numbers mean what the [attribute's options](crate::request_collapser#options) of the same
/// names do. With the `serde` feature, settings load from any format and refuse unknown fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
#[non_exhaustive]
#[must_use = "settings do nothing until they are applied"]
pub struct Settings {
    /// `false` runs the body directly, past the request cache too. As a process-wide default,
    /// `false` wins over everything.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::enabled"))]
    pub enabled: Option<bool>,
    /// A fixed period for which each batch stays open.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::window_ms"))]
    pub window_ms: Option<u64>,
    /// How long a caller waits for its batch before it may fall back.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::max_wait_ms"))]
    pub max_wait_ms: Option<u64>,
    /// The fewest distinct keys for which a read's batch is sent.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::min_batch_size"))]
    pub min_batch_size: Option<usize>,
    /// The most distinct keys in a batch.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::max_batch_size"))]
    pub max_batch_size: Option<usize>,
    /// The most that a batch's distinct keys may weigh. It has effect only with `weight`.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::max_batch_weight"))]
    pub max_batch_weight: Option<usize>,
    /// The most batches running at once.
    #[cfg_attr(
        feature = "serde",
        serde(deserialize_with = "field::max_concurrent_batches")
    )]
    pub max_concurrent_batches: Option<usize>,
    /// The most bodies running at once as fallbacks. If it is unset, that number follows the backend.
    #[cfg_attr(
        feature = "serde",
        serde(deserialize_with = "field::max_concurrent_fallbacks")
    )]
    pub max_concurrent_fallbacks: Option<usize>,
    /// The most batches and bodies that a read sends in a second. Writes ignore it.
    #[cfg_attr(
        feature = "serde",
        serde(deserialize_with = "field::max_requests_per_second")
    )]
    pub max_requests_per_second: Option<usize>,
    /// One call in this many also runs the body, and 0 is none. It has effect only on a function
    /// whose attribute has `verify`.
    #[cfg_attr(feature = "serde", serde(deserialize_with = "field::verify"))]
    pub verify: Option<usize>,
}

/// Writes all that treats each field of a table of settings alike.
macro_rules! fields {
    ($table:ident { $($field:ident: $type:ty,)* }) => {
        impl $table {
            /// Settings that override nothing. Apply them to undo earlier ones.
            pub const fn new() -> Self {
                Self { $($field: None),* }
            }

            $(
                #[doc = concat!("Sets [`", stringify!($field), "`](Self#structfield.", stringify!($field), ").")]
                pub const fn $field(mut self, value: $type) -> Self {
                    self.$field = Some(value);
                    self
                }
            )*
        }

        impl $crate::config::values::Table for $table {
            fn or(&self, lower: &Self) -> Self {
                Self { $($field: self.$field.or(lower.$field)),* }
            }

            fn values(&self) -> Vec<(&'static str, Option<String>)> {
                vec![$((stringify!($field), self.$field.map(|value| value.to_string()))),*]
            }
        }
    };
}
pub(super) use fields;

/// One table of a settings file.
pub(super) trait Table: Default {
    /// These settings, with the gaps filled from `lower`.
    fn or(&self, lower: &Self) -> Self;
    /// The name and value of every field.
    fn values(&self) -> Vec<(&'static str, Option<String>)>;
}

fields!(Settings {
    enabled: bool,
    window_ms: u64,
    max_wait_ms: u64,
    min_batch_size: usize,
    max_batch_size: usize,
    max_batch_weight: usize,
    max_concurrent_batches: usize,
    max_concurrent_fallbacks: usize,
    max_requests_per_second: usize,
    verify: usize,
});

impl Settings {
    /// What is wrong with these settings, given the `max_wait_ms` that holds if they have none.
    pub(crate) const fn problem(&self, other_max_wait_ms: u64) -> Option<&'static str> {
        let max_wait_ms = match self.max_wait_ms {
            Some(ms) => ms,
            None => other_max_wait_ms,
        };
        Some(if max_wait_ms == 0 {
            "`max_wait_ms` must be at least 1"
        } else if matches!(self.min_batch_size, Some(0)) {
            "`min_batch_size` must be at least 1"
        } else if matches!(self.max_batch_size, Some(0)) {
            "`max_batch_size` must be at least 1"
        } else if matches!((self.min_batch_size, self.max_batch_size), (Some(min), Some(max)) if min > max)
        {
            "`min_batch_size` must not be more than `max_batch_size`"
        } else if matches!(self.max_batch_weight, Some(0)) {
            "`max_batch_weight` must be at least 1"
        } else if matches!(self.max_concurrent_batches, Some(0)) {
            "`max_concurrent_batches` must be at least 1"
        } else if matches!(self.max_concurrent_fallbacks, Some(0)) {
            "`max_concurrent_fallbacks` must be at least 1"
        } else if matches!(self.max_requests_per_second, Some(0)) {
            "`max_requests_per_second` must be at least 1"
        } else if matches!(self.window_ms, Some(window_ms) if window_ms >= max_wait_ms) {
            "`window_ms` must be less than `max_wait_ms` (500 unless set), or every batch would time out"
        } else {
            return None;
        })
    }
}

/// Settings were refused. The message names the function or Flusher, and the field.
#[derive(Clone, Debug)]
pub struct SettingsError {
    /// `None` for the process-wide defaults.
    pub(super) name: Option<String>,
    pub(super) problem: &'static str,
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "invalid settings for `{name}`: {}", self.problem),
            None => write!(f, "invalid default settings: {}", self.problem),
        }
    }
}

impl error::Error for SettingsError {}
