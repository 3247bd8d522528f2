//! The settings in force for one function, readable without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::values::{DEFAULT_MAX_WAIT_MS, Settings};

const DEFAULT_MAX_BATCH_SIZE: usize = 500;

/// A year. Longer waits are cut to this, so that deadlines cannot overflow.
const LONGEST_WAIT_MS: u64 = 365 * 24 * 60 * 60 * 1000;
const ADAPTIVE: u64 = u64::MAX;
const UNLIMITED: usize = usize::MAX;
/// No valid limit is 0.
const UNWRITTEN: usize = 0;

/// The numbers that one batch lives by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub(crate) max_wait: Duration,
    /// Less than `max_wait`. `None` is the adaptive period.
    pub(crate) window: Option<Duration>,
    /// The adaptive period is at least this while other batches are in flight.
    pub(crate) least_period: Duration,
    /// `None` unless it is written.
    pub(crate) min_batch_size: Option<usize>,
    pub(crate) max_batch_size: usize,
    pub(crate) max_batch_weight: usize,
    pub(crate) max_concurrent_batches: Option<usize>,
}

/// A reader may see a change half made. Any mix of old and new values gives valid [`Limits`].
#[derive(Default)]
pub(crate) struct LiveSettings {
    enabled: AtomicBool,
    window_ms: AtomicU64,
    max_wait_ms: AtomicU64,
    min_batch_size: AtomicUsize,
    max_batch_size: AtomicUsize,
    max_batch_weight: AtomicUsize,
    max_concurrent_batches: AtomicUsize,
    max_concurrent_fallbacks: AtomicUsize,
    max_requests_per_second: AtomicUsize,
    verify: AtomicUsize,
}

impl LiveSettings {
    pub(crate) fn new(settings: &Settings) -> Self {
        let live = Self::default();
        live.store(settings);
        live
    }

    pub(crate) fn store(&self, settings: &Settings) {
        let max_wait_ms = settings.max_wait_ms.unwrap_or(DEFAULT_MAX_WAIT_MS);
        let size = settings.max_batch_size.unwrap_or(UNWRITTEN);
        let batches = settings.max_concurrent_batches.unwrap_or(UNWRITTEN);
        let fallbacks = settings.max_concurrent_fallbacks.unwrap_or(UNWRITTEN);
        let weight = settings.max_batch_weight.unwrap_or(UNLIMITED);
        self.enabled
            .store(settings.enabled.unwrap_or(true), Relaxed);
        self.window_ms
            .store(settings.window_ms.unwrap_or(ADAPTIVE), Relaxed);
        self.max_wait_ms
            .store(max_wait_ms.min(LONGEST_WAIT_MS), Relaxed);
        self.min_batch_size
            .store(settings.min_batch_size.unwrap_or(UNWRITTEN), Relaxed);
        self.max_batch_size.store(size, Relaxed);
        self.max_batch_weight.store(weight, Relaxed);
        self.max_concurrent_batches.store(batches, Relaxed);
        self.max_concurrent_fallbacks.store(fallbacks, Relaxed);
        let rate = settings.max_requests_per_second.unwrap_or(UNWRITTEN);
        self.max_requests_per_second.store(rate, Relaxed);
        self.verify.store(settings.verify.unwrap_or(0), Relaxed);
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed)
    }

    /// `None` if the number follows the backend. It is not among a batch's [`Limits`], because a
    /// new value must reach the callers that already queue.
    pub(crate) fn max_concurrent_fallbacks(&self) -> Option<usize> {
        written(&self.max_concurrent_fallbacks)
    }

    pub(crate) fn max_batch_size(&self) -> Option<usize> {
        written(&self.max_batch_size)
    }

    /// A new value reaches the batches and bodies that already queue.
    #[inline]
    pub(crate) fn max_requests_per_second(&self) -> Option<usize> {
        written(&self.max_requests_per_second)
    }

    /// One call in how many is verified, or 0 for none.
    #[inline]
    pub(crate) fn verify(&self) -> usize {
        self.verify.load(Relaxed)
    }

    pub(crate) fn max_wait(&self) -> Duration {
        Duration::from_millis(self.max_wait_ms.load(Relaxed))
    }

    pub(crate) fn limits(&self) -> Limits {
        let max_wait = self.max_wait();
        let window = match self.window_ms.load(Relaxed) {
            ADAPTIVE => None,
            ms => Some(super::window::fitted(Duration::from_millis(ms), max_wait)),
        };
        Limits {
            max_wait,
            window,
            least_period: Duration::ZERO,
            min_batch_size: written(&self.min_batch_size),
            max_batch_size: self.max_batch_size().unwrap_or(DEFAULT_MAX_BATCH_SIZE),
            max_batch_weight: self.max_batch_weight.load(Relaxed),
            max_concurrent_batches: written(&self.max_concurrent_batches),
        }
    }
}

fn written(limit: &AtomicUsize) -> Option<usize> {
    Some(limit.load(Relaxed)).filter(|limit| *limit != UNWRITTEN)
}
