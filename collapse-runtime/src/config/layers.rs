//! Which of several settings wins, and which combinations are refused.

use super::live::DEFAULT_MAX_WAIT_MS;
use super::values::{Config, Settings, SettingsError};

impl Config {
    /// The settings in force for a function called `name`, whose attribute has `written`.
    pub(crate) fn resolve(&self, name: &str, written: &Settings) -> Settings {
        let mut settings = written.or(&self.defaults);
        if let Some(by_name) = self.functions.get(name) {
            settings = by_name.or(&settings);
        }
        if self.defaults.enabled == Some(false) {
            settings.enabled = Some(false);
        }
        settings
    }

    /// Whether this may replace `old`. `known` has the name and written settings of each function
    /// that has been called.
    pub(crate) fn check(
        &self,
        old: &Self,
        known: &[(&str, &Settings)],
    ) -> Result<(), SettingsError> {
        let refuse = |name: Option<&String>, problem: Option<&'static str>| {
            let name = name.cloned();
            problem.map_or(Ok(()), |problem| Err(SettingsError { name, problem }))
        };
        refuse(None, self.defaults.problem(DEFAULT_MAX_WAIT_MS))?;
        // An entry that is already in force must not block other changes, least of all a switch-off.
        let is_new =
            |(name, settings): &(&String, &Settings)| old.functions.get(*name) != Some(settings);
        for (name, settings) in self.functions.iter().filter(is_new) {
            // Until the function has been called, its attribute's `max_wait_ms` could be anything.
            refuse(Some(name), settings.problem(u64::MAX))?;
            if settings.window_ms.or(settings.max_wait_ms).is_some() {
                let mut named = known.iter().filter(|(known, _)| known == name);
                let problem = named.find_map(|(_, written)| {
                    self.resolve(name, written).problem(DEFAULT_MAX_WAIT_MS)
                });
                refuse(Some(name), problem)?;
            }
        }
        Ok(())
    }
}
