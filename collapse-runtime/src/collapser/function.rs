//! All that one annotated function keeps between calls.

use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::SharedSeed;
use foldhash::fast::SeedableRandomState;

use super::Options;
use super::gate::Gates;
use super::groups::Groups;
use super::keys::KeyHash;
use crate::Settings;
use crate::config::{Limits, LiveSettings};
use crate::observe::Telemetry;
use crate::registry;
use crate::stats::FunctionStats;

pub struct Function {
    pub(crate) options: &'static Options,
    pub(crate) settings: LiveSettings,
    pub(crate) hasher: SeedableRandomState,
    pub(crate) telemetry: Telemetry,
    pub(super) groups: Groups,
    pub(super) batch_gates: Gates,
    pub(super) fallback_gates: Gates,
    /// The last batch's size, so that the next one need not grow step by step.
    size_hint: AtomicUsize,
}

impl Function {
    pub(super) fn new(name: &str, options: &'static Options) -> Self {
        // Keys come from the network, so the seed comes from the operating system.
        let seed = RandomState::new().hash_one(name);
        Self {
            options,
            settings: LiveSettings::new(&options.settings),
            hasher: SeedableRandomState::with_seed(seed, SharedSeed::global_random()),
            telemetry: Telemetry::new(name),
            groups: Groups::default(),
            batch_gates: Gates::default(),
            fallback_gates: Gates::default(),
            size_hint: AtomicUsize::new(0),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.telemetry.name()
    }

    pub(super) fn limits(&self) -> Limits {
        self.settings.limits()
    }

    pub(super) fn shares_in_flight(&self) -> bool {
        self.options.share_in_flight
    }

    pub(super) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> KeyHash {
        KeyHash::new(self.hasher.hash_one(key))
    }

    pub(super) fn give_size_hint(&self, keys: usize) {
        self.size_hint.store(keys, Relaxed);
    }

    /// A hint serves one batch, or one large batch would inflate any number of small ones.
    pub(super) fn take_size_hint(&self) -> usize {
        self.size_hint.swap(0, Relaxed)
    }
}

impl registry::Function for Function {
    fn name(&self) -> &str {
        self.name()
    }

    fn written_settings(&self) -> &Settings {
        &self.options.settings
    }

    fn live_settings(&self) -> &LiveSettings {
        &self.settings
    }

    fn add_stats_to(&self, stats: &mut FunctionStats) {
        self.telemetry.add_to(stats);
        for group in self.groups.to_vec() {
            stats.queue_depth += group.queue.lock().waiting() as u64;
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
