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
    let settings = resolve(&registry.config, function);
    function.settings.store(&settings);
    registry.functions.push(function);
    drop(registry);
    warn_of_cut_window(function, &settings);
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
    let mut changed = Vec::new();
    for function in &registry.functions {
        let settings = resolve(&config, function);
        if settings != resolve(&registry.config, function) {
            function.settings.store(&settings);
            changed.push((*function, settings));
        }
    }
    registry.config = config;
    drop(registry);
    for (function, settings) in changed {
        warn_of_cut_window(function, &settings);
    }
    Ok(())
}

/// Each layer is valid alone, so only the window and the wait can be at odds.
fn warn_of_cut_window(function: &Function, settings: &Settings) {
    if settings.problem(DEFAULT_MAX_WAIT_MS).is_some() {
        tracing::warn!(
            target: "collapse_runtime::settings",
            name = function.name(),
            window_ms = settings.window_ms,
            max_wait_ms = settings.max_wait_ms.unwrap_or(DEFAULT_MAX_WAIT_MS),
            "`window_ms` is not less than `max_wait_ms`; using half of `max_wait_ms`",
        );
    }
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
            let mut named = old.functions.iter().filter(|known| known.name() == name);
            let problem =
                named.find_map(|known| resolve(config, known).problem(DEFAULT_MAX_WAIT_MS));
            refuse(Some(name), problem)?;
        }
    }
    Ok(())
}
