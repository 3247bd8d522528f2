//! Noticing that a function does not batch, and telling the user why, once.
//!
//! [`alone`] and [`bodies`] decide, as pure functions. They judge the totals since the process
//! started, because advice is about the code: a function that has batched all day needs none for a
//! quiet night or a short outage. This file counts, and picks the rare moments at which to ask them.

mod alone;
mod bodies;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub use self::alone::ScopePart;
pub(crate) use self::alone::WaitingScope;
use super::stats::FunctionStats;
use super::telemetry::Telemetry;

/// Nothing is concluded from fewer calls than this. It is a power of two.
const MANY_CALLS: u64 = 256;

/// Calls overlap if at least this many scopes have a batch at once.
const CROWD: usize = 8;

/// The totals are looked at once in this many fallbacks.
const FALLBACKS_BETWEEN_REVIEWS: u64 = 64;

/// On cache lines of its own: every call reads the fields around it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Adviser {
    shared_calls: AtomicU64,
    alone_in_a_crowd: AtomicU64,
    has_advised_on_scopes: AtomicBool,
    has_advised_on_bodies: AtomicBool,
    is_for_writes: bool,
}

impl Adviser {
    pub(super) fn new(is_for_writes: bool) -> Self {
        Self {
            is_for_writes,
            ..Self::default()
        }
    }
}

/// The calls of a function whose batches have ended.
#[derive(Clone, Copy, Debug)]
struct Traffic {
    calls: u64,
    /// Those whose batch had other calls too.
    shared: u64,
    /// Those that were alone in their batch while a [`CROWD`] of scopes had one.
    alone_in_a_crowd: u64,
}

impl Telemetry {
    /// A batch of `calls` has ended. Whether to call [`Self::review_scopes`] now: that is so at each
    /// doubling of the calls that went alone in a crowd, so all reviews together cost next to nothing.
    #[inline]
    pub(crate) fn note_sharing(&self, calls: u64, other_scopes: usize) -> bool {
        let adviser = &self.adviser;
        if calls > 1 {
            adviser.shared_calls.fetch_add(calls, Relaxed);
        }
        let is_alone_in_a_crowd = calls == 1 && other_scopes + 1 >= CROWD;
        if !is_alone_in_a_crowd || adviser.has_advised_on_scopes.load(Relaxed) {
            return false;
        }
        let count = adviser.alone_in_a_crowd.fetch_add(1, Relaxed) + 1;
        count >= MANY_CALLS && count.is_power_of_two()
    }

    /// Warns if nearly all calls go alone. `scopes` are those that have a batch now.
    #[cold]
    pub(crate) fn review_scopes(&self, parts: &[ScopePart], scopes: &[WaitingScope]) {
        let (traffic, _) = self.traffic();
        let advice = alone::advice(traffic, parts, scopes);
        self.advise_once(&self.adviser.has_advised_on_scopes, advice);
    }

    /// Warns if most calls end in the body. The count of one cause has just grown from `before`.
    pub(super) fn note_fallbacks(&self, before: u64, added: u64) {
        let has_advised = &self.adviser.has_advised_on_bodies;
        let is_due = before % FALLBACKS_BETWEEN_REVIEWS + added >= FALLBACKS_BETWEEN_REVIEWS;
        if is_due && !has_advised.load(Relaxed) {
            let (traffic, stats) = self.traffic();
            let advice = match self.adviser.is_for_writes {
                true => bodies::advice_for_writes(traffic, &stats),
                false => bodies::advice(traffic, &stats),
            };
            self.advise_once(has_advised, advice);
        }
    }

    fn traffic(&self) -> (Traffic, FunctionStats) {
        let mut stats = FunctionStats::default();
        self.add_to(&mut stats);
        let traffic = Traffic {
            calls: stats.calls.saturating_sub(stats.cache_hits),
            shared: self.adviser.shared_calls.load(Relaxed),
            alone_in_a_crowd: self.adviser.alone_in_a_crowd.load(Relaxed),
        };
        (traffic, stats)
    }

    fn advise_once(&self, has_advised: &AtomicBool, advice: Option<String>) {
        if let Some(advice) = advice.filter(|_| !has_advised.swap(true, Relaxed)) {
            self.advise(&advice);
        }
    }
}
