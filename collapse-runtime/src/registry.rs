//! The functions called so far, the live Flushers, and the settings applied to them.

use std::collections::BTreeSet;
use std::mem;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use crate::config::{
    Config, FlusherSettings, LiveSettings, Settings, SettingsError, log_changes, misspelt,
    warn_of_cut_window,
};
use crate::observe::{FlusherStats, FunctionStats};

/// An annotated function, whichever attribute it has.
pub(crate) trait Function: Sync {
    fn name(&self) -> &str;
    /// Those in its attribute.
    fn written_settings(&self) -> &Settings;
    fn live_settings(&self) -> &LiveSettings;
    /// Called with no lock held, after new values were stored in its live settings.
    fn settings_changed(&'static self);
    fn add_stats_to(&'static self, stats: &mut FunctionStats);
}

/// A Flusher, whatever its types.
pub(crate) trait Flusher: Send + Sync {
    fn stats(&self) -> FlusherStats;
    /// This wakes tasks, so it is called outside the registry's lock, and calls may overtake each other.
    /// The one with the highest `version` must win.
    fn apply(&self, settings: &FlusherSettings, version: u64);
}

/// One lock for all, so that a function's first call cannot miss settings being applied.
#[derive(Default)]
struct Registry {
    config: Config,
    /// Counts the changes of `config`.
    version: u64,
    functions: Vec<&'static dyn Function>,
    /// With their names. These are upgraded only outside the lock: ours may become the last reference,
    /// and dropping that runs user code.
    flushers: Vec<(Arc<str>, Weak<dyn Flusher>)>,
    declared: Declared,
}

/// The names that the program has said it has. Each is `None` until it does.
#[derive(Default)]
pub(crate) struct Declared {
    pub(crate) functions: Option<BTreeSet<String>>,
    pub(crate) flushers: Option<BTreeSet<String>>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn add_function(function: &'static dyn Function) {
    let mut registry = registry();
    let settings = resolve(&registry.config, function);
    function.live_settings().store(&settings);
    registry.functions.push(function);
    drop(registry);
    warn_of_cut_window(function.name(), &settings);
}

pub(crate) fn add_flusher(name: &Arc<str>, flusher: &Arc<impl Flusher + 'static>) {
    let weak = Arc::downgrade(flusher);
    let mut registry = registry();
    registry.flushers.retain(|(_, it)| it.strong_count() > 0);
    registry.flushers.push((Arc::clone(name), weak));
    let settings = registry.config.flushers.get(&**name).cloned();
    let version = registry.version;
    drop(registry);
    if let Some(settings) = settings {
        flusher.apply(&settings, version);
    }
}

pub(crate) fn functions() -> Vec<&'static dyn Function> {
    registry().functions.clone()
}

/// A snapshot of each Flusher that has a handle or is still draining, oldest first.
pub(crate) fn flusher_stats() -> Vec<FlusherStats> {
    let flushers = registry().flushers.clone();
    let alive = flushers.iter().filter_map(|(_, it)| it.upgrade());
    alive.map(|flusher| flusher.stats()).collect()
}

/// The names that have settings but match no function called so far, in order.
///
/// A function is first seen when it is first called, so these may be spelt right. To hear only of
/// those that are not, use [`declare_functions`](crate::settings::declare_functions).
#[must_use]
pub fn unmatched_names() -> Vec<String> {
    let Registry {
        config, functions, ..
    } = &*registry();
    let is_unmatched = |name: &&String| functions.iter().all(|function| function.name() != *name);
    config
        .functions
        .keys()
        .filter(is_unmatched)
        .cloned()
        .collect()
}

pub(crate) fn declare(add: impl FnOnce(&mut Declared)) {
    add(&mut registry().declared);
}

/// Warns of each wanted name that has settings, but that the program is known not to have.
pub(crate) fn warn_of_misspelt_functions(is_wanted: impl Fn(&str) -> bool) {
    let registry = registry();
    let names = registry.config.functions.keys().filter(|it| is_wanted(it));
    let called = registry.functions.iter().map(|function| function.name());
    let found = misspelt(names, registry.declared.functions.as_ref(), called);
    drop(registry);
    found.iter().for_each(|it| it.warn("function"));
}

/// As [`warn_of_misspelt_functions`].
pub(crate) fn warn_of_misspelt_flushers(is_wanted: impl Fn(&str) -> bool) {
    let registry = registry();
    let names = registry.config.flushers.keys().filter(|it| is_wanted(it));
    let built = registry.flushers.iter().map(|(name, _)| &**name);
    let found = misspelt(names, registry.declared.flushers.as_ref(), built);
    drop(registry);
    found.iter().for_each(|it| it.warn("Flusher"));
}

pub(crate) fn reconfigure(change: impl FnOnce(&mut Config)) -> Result<(), SettingsError> {
    let mut registry = registry();
    let mut config = registry.config.clone();
    change(&mut config);
    let known = registry
        .functions
        .iter()
        .map(|it| (it.name(), it.written_settings()));
    config.check(&registry.config, &Vec::from_iter(known))?;
    let mut changed = Vec::new();
    for &function in &registry.functions {
        let settings = resolve(&config, function);
        if settings != resolve(&registry.config, function) {
            function.live_settings().store(&settings);
            changed.push((function, settings));
        }
    }
    let old = mem::replace(&mut registry.config, config.clone());
    registry.version += 1;
    let (version, flushers) = (registry.version, registry.flushers.clone());
    drop(registry);
    log_changes(&old, &config);
    for (name, flusher) in flushers {
        let settings = config.flushers.get(&*name);
        let is_changed = settings != old.flushers.get(&*name);
        if let Some(flusher) = flusher.upgrade().filter(|_| is_changed) {
            flusher.apply(&settings.cloned().unwrap_or_default(), version);
        }
    }
    for (function, settings) in changed {
        function.settings_changed();
        warn_of_cut_window(function.name(), &settings);
    }
    Ok(())
}

fn resolve(config: &Config, function: &dyn Function) -> Settings {
    config.resolve(function.name(), function.written_settings())
}

#[cfg(all(test, not(collapse_loom)))]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn lists_live_flushers_and_forgets_dead_ones() {
        let build = |name| {
            crate::Flusher::<u8>::builder()
                .name(name)
                .build(|_| async { Ok(()) })
                .unwrap()
        };
        let kept = build("kept");
        kept.push(1).await.unwrap();
        for _ in 0..100 {
            drop(build("dropped"));
            tokio::task::yield_now().await;
        }

        let mut listed = flusher_stats();
        listed.retain(|stats| ["kept", "dropped"].contains(&stats.name.as_str()));
        assert_eq!(listed, [kept.stats()]);
        assert!(registry().flushers.len() < 10);
    }
}
