//! Logs what applying settings has changed, and what it could not.

use std::collections::{BTreeMap, BTreeSet};

use super::layers::Config;
use super::values::{LOG_TARGET, Table};
use crate::observe::contained;

/// One line for each value that differs, under the path that it has in a settings file.
pub(crate) fn log_changes(old: &Config, new: &Config) {
    log_table("defaults", &old.defaults, &new.defaults);
    log_named("functions", &old.functions, &new.functions);
    log_named("flushers", &old.flushers, &new.flushers);
}

/// `method` is the one that the Flusher's builder would have had to be given.
pub(crate) fn warn_of_idle_setting(name: &str, method: &str) {
    contained(|| {
        tracing::warn!(
            target: LOG_TARGET,
            name,
            "the Flusher was built without `{method}`, so its settings for that do nothing",
        )
    });
}

fn log_named<T: Table>(section: &str, old: &BTreeMap<String, T>, new: &BTreeMap<String, T>) {
    let unset = T::default();
    for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let [old, new] = [old, new].map(|tables| tables.get(name).unwrap_or(&unset));
        log_table(&format!("{section}.{name}"), old, new);
    }
}

fn log_table<T: Table>(table: &str, old: &T, new: &T) {
    for ((setting, from), (_, to)) in old.values().into_iter().zip(new.values()) {
        if from != to {
            let [from, to] = [&from, &to].map(|value| value.as_deref().unwrap_or("unset"));
            contained(
                || tracing::info!(target: LOG_TARGET, table, setting, %from, %to, "setting changed"),
            );
        }
    }
}
