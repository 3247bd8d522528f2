//! The functions called so far, the live Flushers, and the settings applied to them.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use crate::config::{Config, DEFAULT_MAX_WAIT_MS, LiveSettings, Settings, SettingsError};
use crate::observe::{FlusherStats, FunctionStats, contained};

/// An annotated function, whichever attribute it has.
pub(crate) trait Function: Sync {
    fn name(&self) -> &str;
    /// Those in its attribute.
    fn written_settings(&self) -> &Settings;
    fn live_settings(&self) -> &LiveSettings;
    fn add_stats_to(&self, stats: &mut FunctionStats);
}

/// A Flusher, whatever its types.
pub(crate) trait Flusher: Send + Sync {
    fn stats(&self) -> FlusherStats;
}

/// One lock for all, so that a function's first call cannot miss settings being applied.
#[derive(Default)]
struct Registry {
    config: Config,
    functions: Vec<&'static dyn Function>,
    flushers: Vec<Weak<dyn Flusher>>,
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
    warn_of_cut_window(function, &settings);
}

pub(crate) fn add_flusher(flusher: &Arc<impl Flusher + 'static>) {
    let flusher = Arc::downgrade(flusher);
    let flushers = &mut registry().flushers;
    flushers.retain(|flusher| flusher.strong_count() > 0);
    flushers.push(flusher);
}

pub(crate) fn functions() -> Vec<&'static dyn Function> {
    registry().functions.clone()
}

/// A snapshot of each Flusher that has a handle or is still draining, oldest first.
pub(crate) fn flusher_stats() -> Vec<FlusherStats> {
    // Upgraded outside the lock: ours may be the last reference, and dropping that runs user code.
    let flushers = registry().flushers.clone();
    let alive = flushers.iter().filter_map(Weak::upgrade);
    alive.map(|flusher| flusher.stats()).collect()
}

/// The names that have settings but match no function called so far, in order.
///
/// A function is first seen when it is first called, so ask once the service is warm.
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
    registry.config = config;
    drop(registry);
    for (function, settings) in changed {
        warn_of_cut_window(function, &settings);
    }
    Ok(())
}

/// Each layer is valid alone, so only the window and the wait can be at odds.
fn warn_of_cut_window(function: &dyn Function, settings: &Settings) {
    if settings.problem(DEFAULT_MAX_WAIT_MS).is_some() {
        contained(|| {
            tracing::warn!(
                target: "collapse_runtime::settings",
                name = function.name(),
                window_ms = settings.window_ms,
                max_wait_ms = settings.max_wait_ms.unwrap_or(DEFAULT_MAX_WAIT_MS),
                "`window_ms` is not less than `max_wait_ms`; using half of `max_wait_ms`",
            )
        });
    }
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
