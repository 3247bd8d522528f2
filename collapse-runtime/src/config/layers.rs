//! All of a process's settings: which of several wins, and which combinations are refused.

use std::collections::BTreeMap;

use super::flusher::FlusherSettings;
use super::values::DEFAULT_MAX_WAIT_MS;
use super::values::{Settings, SettingsError, Table};

/// All of a process's settings: what a settings file holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
#[non_exhaustive]
#[must_use = "settings do nothing until they are applied"]
pub struct Config {
    /// The defaults of every function. They do not reach a Flusher.
    pub defaults: Settings,
    /// Overrides, by function name.
    pub functions: BTreeMap<String, Settings>,
    /// Overrides, by Flusher name.
    pub flushers: BTreeMap<String, FlusherSettings>,
}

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
        let refuse = |name: Option<&str>, problem: Option<&'static str>| {
            let name = name.map(str::to_owned);
            problem.map_or(Ok(()), |problem| Err(SettingsError { name, problem }))
        };
        refuse(None, self.defaults.problem(DEFAULT_MAX_WAIT_MS))?;
        for (name, settings) in &self.functions {
            // Until the function has been called, its attribute's `max_wait_ms` could be anything.
            refuse(Some(name), settings.problem(u64::MAX))?;
        }
        for (name, settings) in &self.flushers {
            refuse(Some(name), settings.problem())?;
        }
        // What is left is a window and a wait that clash across layers. Cutting the window mends
        // that, as it does at start-up, so it is never a reason to leave a function switched on.
        if self.switches_off_more_than(old) {
            return Ok(());
        }
        for (name, written) in known {
            let times = self.own_times(name);
            let settings = self.resolve(name, written);
            let is_new = times != (None, None) && times != old.own_times(name);
            if is_new && settings.enabled != Some(false) {
                refuse(Some(name), settings.problem(DEFAULT_MAX_WAIT_MS))?;
            }
        }
        Ok(())
    }

    /// The `window_ms` and `max_wait_ms` that are set for `name` itself.
    fn own_times(&self, name: &str) -> (Option<u64>, Option<u64>) {
        let settings = self.functions.get(name);
        settings.map_or((None, None), |it| (it.window_ms, it.max_wait_ms))
    }

    fn switches_off_more_than(&self, old: &Self) -> bool {
        let is_off = |settings: &Settings| settings.enabled == Some(false);
        let was_off = |name| old.functions.get(name).is_some_and(is_off);
        let mut functions = self.functions.iter();
        (is_off(&self.defaults) && !is_off(&old.defaults))
            || functions.any(|(name, settings)| is_off(settings) && !was_off(name))
    }
}
