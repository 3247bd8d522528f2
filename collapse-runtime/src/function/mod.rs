//! All that one annotated function keeps between calls. `P` is its attribute's kind of partition.

#[cfg(all(test, collapse_loom))]
pub(crate) mod model;
mod options;
mod partitions;
mod sharing;
mod size_hint;
mod streak;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::SharedSeed;
use foldhash::fast::SeedableRandomState;

pub use self::options::Options;
pub(crate) use self::partitions::{Partition, PartitionKey, Partitions};
use self::size_hint::SizeHint;
pub(crate) use self::streak::Shortcut;
use self::streak::Streak;
use crate::config::{LiveSettings, Settings};
use crate::erased::Part;
use crate::limit::{Link, Monitor, Monitors, Owner};
use crate::observe::{FunctionStats, Telemetry};
use crate::registry;
use crate::rt::{Runtime, RuntimeId};

pub struct Function<P> {
    pub(crate) options: &'static Options,
    pub(crate) settings: LiveSettings,
    pub(crate) hasher: SeedableRandomState,
    pub(crate) telemetry: Telemetry,
    pub(crate) partitions: Partitions<P>,
    /// A batch has returned a key that nobody asked for, so the store may respell any key.
    pub(crate) has_had_stray_key: AtomicBool,
    /// That key was like none of those asked for, so nothing tells which keys the store takes for one.
    pub(crate) has_had_unlike_stray_key: AtomicBool,
    /// Counts towards the next call that `verify` picks.
    pub(crate) verifiable_calls: AtomicUsize,
    pub(crate) size_hint: SizeHint,
    pub(crate) streak: Streak,
    monitors: Monitors,
}

impl<P> Function<P> {
    pub(crate) fn new(name: &str, options: &'static Options) -> Self
    where
        P: Partition,
    {
        // Keys come from the network, so the seed comes from the operating system. That defeats
        // collisions that were worked out beforehand. foldhash claims no resistance to an attacker
        // who can study the running process, as by timing its answers.
        let seed = RandomState::new().hash_one(name);
        let telemetry = Telemetry::new(name, P::IS_FOR_WRITES);
        Self {
            options,
            settings: LiveSettings::new(&options.settings),
            hasher: SeedableRandomState::with_seed(seed, SharedSeed::global_random()),
            telemetry,
            partitions: Partitions::default(),
            has_had_stray_key: AtomicBool::new(false),
            has_had_unlike_stray_key: AtomicBool::new(false),
            verifiable_calls: AtomicUsize::new(0),
            monitors: Monitors::default(),
            size_hint: SizeHint::default(),
            streak: Streak::default(),
        }
    }

    /// Offers the partition of a scope to `enter`, which gives `None` if that has retired, until one
    /// is entered.
    #[inline]
    pub(crate) fn enter_partition<R>(
        &'static self,
        runtime: RuntimeId,
        scope: &[&dyn Part],
        new: fn(&'static Self, PartitionKey) -> Arc<P>,
        mut enter: impl FnMut(&Arc<P>) -> Option<R>,
    ) -> (Arc<P>, R)
    where
        P: Partition,
    {
        loop {
            let new = |key| new(self, key);
            let partition = self
                .partitions
                .find_or_insert(&self.hasher, runtime, scope, new);
            match enter(&partition) {
                Some(entered) => return (partition, entered),
                None => self.partitions.remove(&partition),
            }
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.telemetry.name()
    }

    pub(crate) fn monitor(&'static self, runtime: RuntimeId) -> Arc<Monitor> {
        self.monitors.of(runtime, self.as_owner())
    }

    /// For a partition that is being made by its first caller.
    pub(crate) fn link(&'static self, key: &PartitionKey) -> Link {
        Link {
            monitor: self.monitor(key.runtime),
            runtime: Runtime::current().expect("the caller has found a runtime"),
            scope: key.fingerprint,
        }
    }

    fn as_owner(&'static self) -> Owner {
        Owner {
            settings: &self.settings,
            telemetry: &self.telemetry,
        }
    }
}

impl<P: Partition> registry::Function for Function<P> {
    fn name(&self) -> &str {
        self.name()
    }

    fn written_settings(&self) -> &Settings {
        &self.options.settings
    }

    fn live_settings(&self) -> &LiveSettings {
        &self.settings
    }

    fn settings_changed(&'static self) {
        self.monitors.settings_changed(self.as_owner());
    }

    fn add_stats_to(&'static self, stats: &mut FunctionStats) {
        let limit = self.monitors.fallback_limit(self.as_owner()) as u64;
        stats.fallback_limit = stats.fallback_limit.max(limit);
        self.telemetry.add_to(stats);
        for partition in self.partitions.to_vec() {
            stats.queue_depth += partition.waiting() as u64;
        }
    }
}

impl<P> fmt::Debug for Function<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
