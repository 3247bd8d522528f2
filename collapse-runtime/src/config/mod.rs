//! Settings: their values, which layer wins, and the copy that calls read.

mod changes;
#[cfg(feature = "serde")]
mod field;
mod flusher;
mod layers;
mod live;
mod names;
mod values;
mod window;

pub(crate) use self::changes::{log_changes, warn_of_idle_setting};
pub use self::flusher::FlusherSettings;
pub use self::layers::Config;
pub(crate) use self::live::{Limits, LiveSettings};
pub(crate) use self::names::misspelt;
pub(crate) use self::values::DEFAULT_MAX_WAIT_MS;
pub use self::values::{Settings, SettingsError};
pub(crate) use self::window::warn_of_cut_window;
