//! Tune or switch off collapsing while the program runs.
//!
//! Each setting is taken from the first of these that has it: the [`Settings`] applied to the
//! function's name, the attribute, the process-wide defaults, the built-in default. A batch keeps
//! the settings that it opened with.
//!
//! Should a `window_ms` from one of these meet a `max_wait_ms` from another that is no longer than
//! it, the window is cut to half the wait, and a warning is logged.
//!
//! ```
//! use collapse_runtime::{Settings, settings};
//!
//! Settings::new().max_wait_ms(200).apply_as_defaults()?;
//! Settings::new().enabled(false).apply_to("users.fetch")?;
//!
//! // No function of that name has been called yet: perhaps it is misspelt.
//! assert_eq!(settings::unmatched_names(), ["users.fetch"]);
//! # Ok::<(), settings::SettingsError>(())
//! ```

pub use crate::config::{Config, Settings, SettingsError};
use crate::registry;
pub use crate::registry::unmatched_names;

impl Settings {
    /// Replaces the settings of the functions called `name`, whether or not they have run yet.
    ///
    /// # Errors
    ///
    /// If a value is invalid. The old settings stay in force.
    pub fn apply_to(self, name: impl Into<String>) -> Result<(), SettingsError> {
        let name = name.into();
        registry::reconfigure(|config| config.functions.extend([(name, self)]))
    }

    /// Replaces all the process-wide defaults, including those that `self` leaves `None`.
    ///
    /// # Errors
    ///
    /// If a value is invalid. The old settings stay in force.
    pub fn apply_as_defaults(self) -> Result<(), SettingsError> {
        registry::reconfigure(|config| config.defaults = self)
    }
}

impl Config {
    /// Replaces everything applied before, so that an entry deleted from a file stops applying.
    ///
    /// # Errors
    ///
    /// If any value is invalid. Then nothing changes.
    pub fn apply(self) -> Result<(), SettingsError> {
        registry::reconfigure(|config| *config = self)
    }
}
