//! Series for the `metrics` crate. Without that feature, all of this does nothing.

#![cfg_attr(not(feature = "metrics"), allow(unused_imports, unused_variables))]

use std::sync::Arc;

use super::contained::contained;

/// Labels series with the name of a function or a Flusher.
///
/// A series is looked up at each use, so that a recorder that is installed late still hears of it.
#[derive(Clone)]
pub(crate) struct Meter {
    name: Arc<str>,
}

impl Meter {
    pub(crate) fn new(name: Arc<str>) -> Self {
        Self { name }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Announce a counter with 0 before its first use: one that first appears at 1 shows no
    /// increase, and so alerts no one.
    pub(crate) fn count(&self, series: &'static str, by: u64) {
        #[cfg(feature = "metrics")]
        contained(|| metrics::counter!(series, "name" => self.name.clone()).increment(by));
    }

    pub(crate) fn count_by_cause(&self, series: &'static str, cause: &'static str, by: u64) {
        #[cfg(feature = "metrics")]
        contained(|| {
            metrics::counter!(series, "name" => self.name.clone(), "cause" => cause).increment(by);
        });
    }

    /// Gauges move by differences, so that all who share a name add up.
    pub(crate) fn move_gauge(&self, series: &'static str, by: f64) {
        #[cfg(feature = "metrics")]
        contained(|| metrics::gauge!(series, "name" => self.name.clone()).increment(by));
    }

    pub(crate) fn set_gauge(&self, series: &'static str, value: f64) {
        #[cfg(feature = "metrics")]
        contained(|| metrics::gauge!(series, "name" => self.name.clone()).set(value));
    }

    pub(crate) fn record(&self, series: &'static str, value: f64) {
        #[cfg(feature = "metrics")]
        contained(|| metrics::histogram!(series, "name" => self.name.clone()).record(value));
    }
}
