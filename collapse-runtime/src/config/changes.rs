//! Logs what applying settings has changed.

use std::collections::{BTreeMap, BTreeSet};

use super::LOG_TARGET;
use super::values::{Config, Table};
use crate::observe::contained;

/// One line for each value that differs, under the path that it has in a settings file.
pub(crate) fn log_changes(old: &Config, new: &Config) {
    log_table("defaults", &old.defaults, &new.defaults);
    log_named("functions", &old.functions, &new.functions);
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
