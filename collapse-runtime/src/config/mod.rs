//! Settings: their values, which layer wins, and the copy that calls read.

#[cfg(feature = "serde")]
mod field;
mod layers;
mod live;
mod values;

pub(crate) use self::live::{DEFAULT_MAX_WAIT_MS, Limits, LiveSettings};
pub use self::values::{Config, Settings, SettingsError};
