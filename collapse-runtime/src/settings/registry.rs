//! The settings applied so far, and the functions called so far.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::{Config, DEFAULT_MAX_WAIT_MS, Settings, SettingsError};
use crate::collapser::Function;

/// One lock for both, so that a function's first call cannot miss settings being applied.
#[derive(Default)]
struct Registry {
    config: Config,
    functions: Vec<&'static Function>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn register(function: &'static Function) {
    let mut registry = registry();
    function
        .settings
        .store(&resolve(&registry.config, function));
    registry.functions.push(function);
}

pub(crate) fn functions() -> Vec<&'static Function> {
    registry().functions.clone()
}

/// The names that have settings but match no function called so far, in order.
///
/// A function is first seen when it is first called, so ask once the service is warm.
#[must_use]
pub fn unmatched_names() -> Vec<String> {
    let Registry { config, functions } = &*registry();
    let is_unmatched = |name: &&String| functions.iter().all(|function| function.name() != *name);
    config
        .functions
        .keys()
        .filter(is_unmatched)
        .cloned()
        .collect()
}

pub(super) fn reconfigure(change: impl FnOnce(&mut Config)) -> Result<(), SettingsError> {
    let mut registry = registry();
    let mut config = registry.config.clone();
    change(&mut config);
    check(&config, &registry)?;
    for function in &registry.functions {
        function.settings.store(&resolve(&config, function));
    }
    registry.config = config;
    Ok(())
}

fn resolve(config: &Config, function: &Function) -> Settings {
    let mut settings = function.options.settings.or(&config.defaults);
    if let Some(by_name) = config.functions.get(function.name()) {
        settings = by_name.or(&settings);
    }
    if config.defaults.enabled == Some(false) {
        settings.enabled = Some(false);
    }
    settings
}

fn check(config: &Config, old: &Registry) -> Result<(), SettingsError> {
    let refuse = |name: Option<&String>, problem: Option<&'static str>| {
        let name = name.cloned();
        problem.map_or(Ok(()), |problem| Err(SettingsError { name, problem }))
    };
    refuse(None, config.defaults.problem(DEFAULT_MAX_WAIT_MS))?;
    // An entry that is already in force must not block other changes, least of all a switch-off.
    let is_new =
        |(name, settings): &(&String, &Settings)| old.config.functions.get(*name) != Some(settings);
    for (name, settings) in config.functions.iter().filter(is_new) {
        // Until the function has been called, its attribute's `max_wait_ms` could be anything.
        refuse(Some(name), settings.problem(u64::MAX))?;
        if settings.window_ms.or(settings.max_wait_ms).is_some() {
            for function in old
                .functions
                .iter()
                .filter(|function| function.name() == name)
            {
                refuse(
                    Some(name),
                    resolve(config, function).problem(DEFAULT_MAX_WAIT_MS),
                )?;
            }
        }
    }
    Ok(())
}
