//! Tune or switch off collapsing while the program runs.
//!
//! Each setting is taken from the first of these that has it: the [`Settings`] applied to the
//! function's name, the attribute, the process-wide defaults, the built-in default. A batch keeps
//! the settings that it opened with.
//!
//! A Flusher takes its numbers from the [`FlusherSettings`] for its name, or else from its builder.
//!
//! Each value that changes is logged. A `window_ms` that would leave its batch no time before
//! `max_wait_ms` is cut, with a warning.
//!
//! ```
//! use collapse_runtime::{Settings, settings};
//!
//! // From here on, settings for any other name are logged as misspelt.
//! settings::declare_functions(["users.fetch", "orders.fetch"]);
//!
//! Settings::new().max_wait_ms(200).apply_as_defaults()?;
//! Settings::new().enabled(false).apply_to("users.fetch")?;
//! # Ok::<(), settings::SettingsError>(())
//! ```

pub use crate::config::{Config, FlusherSettings, Settings, SettingsError};
use crate::registry;
pub use crate::registry::unmatched_names;

/// Says which functions the program has, so that a misspelt name can be told from that of a
/// function that has not been called yet.
///
/// From then on, settings for a name that is neither declared nor called are logged at `WARN`, with
/// the nearest real name. That includes settings that were applied before. Each call adds to the
/// names.
pub fn declare_functions(names: impl IntoIterator<Item = impl Into<String>>) {
    let names = Vec::from_iter(names.into_iter().map(Into::into));
    registry::declare(|it| it.functions.get_or_insert_default().extend(names));
    registry::warn_of_misspelt_functions(|_| true);
}

/// As [`declare_functions`], for the names of Flushers, which may be built at any time.
pub fn declare_flushers(names: impl IntoIterator<Item = impl Into<String>>) {
    let names = Vec::from_iter(names.into_iter().map(Into::into));
    registry::declare(|it| it.flushers.get_or_insert_default().extend(names));
    registry::warn_of_misspelt_flushers(|_| true);
}

impl Settings {
    /// Replaces the settings of the functions called `name`, whether or not they have run yet.
    ///
    /// # Errors
    ///
    /// If a value is invalid. The old settings stay in force.
    pub fn apply_to(self, name: impl Into<String>) -> Result<(), SettingsError> {
        let name = name.into();
        registry::reconfigure(|config| config.functions.extend([(name.clone(), self)]))?;
        registry::warn_of_misspelt_functions(|other| other == name);
        Ok(())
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

impl FlusherSettings {
    /// Replaces the settings of the Flushers called `name`, whether or not they have been built yet.
    ///
    /// # Errors
    ///
    /// If a value is invalid. The old settings stay in force.
    pub fn apply_to(self, name: impl Into<String>) -> Result<(), SettingsError> {
        let name = name.into();
        registry::reconfigure(|config| config.flushers.extend([(name.clone(), self)]))?;
        registry::warn_of_misspelt_flushers(|other| other == name);
        Ok(())
    }
}

impl Config {
    /// Replaces everything applied before, so that an entry deleted from a file stops applying.
    ///
    /// # Errors
    ///
    /// If any value is invalid. Then nothing changes.
    pub fn apply(self) -> Result<(), SettingsError> {
        registry::reconfigure(|config| *config = self)?;
        registry::warn_of_misspelt_functions(|_| true);
        registry::warn_of_misspelt_flushers(|_| true);
        Ok(())
    }
}
