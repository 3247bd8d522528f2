//! Noticing that a function does not batch, and telling the user why, once.
//!
//! [`alone`] and [`bodies`] decide, as pure functions. They judge the totals since the process
//! started, because advice is about the code: a function that has batched all day needs none for a
//! quiet night or a short outage. This file counts, and picks the rare moments at which to ask them.

mod alone;
mod bodies;
mod evidence;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub use self::alone::ScopePart;
pub(crate) use self::alone::WaitingScope;
use self::evidence::{CROWD, MANY_CALLS, Traffic};
use super::stats::FunctionStats;
use super::totals::Totals;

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

    /// A batch of `calls` has ended. Whether to call [`Self::review_scopes`] now: that is so at each
    /// doubling of the calls that went alone in a crowd, so all reviews together cost next to nothing.
    #[inline]
    pub(super) fn note_sharing(&self, calls: u64, other_scopes: usize) -> bool {
        if calls > 1 {
            self.shared_calls.fetch_add(calls, Relaxed);
        }
        let is_alone_in_a_crowd = calls == 1 && other_scopes + 1 >= CROWD;
        if !is_alone_in_a_crowd || self.has_advised_on_scopes.load(Relaxed) {
            return false;
        }
        let count = self.alone_in_a_crowd.fetch_add(1, Relaxed) + 1;
        count >= MANY_CALLS && count.is_power_of_two()
    }

    /// Gives advice, once, if nearly all calls go alone.
    pub(super) fn review_scopes(
        &self,
        totals: &Totals,
        parts: &[ScopePart],
        scopes: &[WaitingScope],
    ) -> Option<String> {
        let (traffic, _) = self.traffic(totals);
        alone::advice(traffic, parts, scopes)
            .filter(|_| !self.has_advised_on_scopes.swap(true, Relaxed))
    }

    /// Gives advice, once, if most calls end in the body. One cause's count has just grown from `before`.
    pub(super) fn note_fallbacks(
        &self,
        totals: &Totals,
        before: u64,
        added: u64,
    ) -> Option<String> {
        let is_due = before % FALLBACKS_BETWEEN_REVIEWS + added >= FALLBACKS_BETWEEN_REVIEWS;
        if !is_due || self.has_advised_on_bodies.load(Relaxed) {
            return None;
        }
        let (traffic, stats) = self.traffic(totals);
        let advice = match self.is_for_writes {
            true => bodies::advice_for_writes(traffic, &stats),
            false => bodies::advice(traffic, &stats),
        };
        advice.filter(|_| !self.has_advised_on_bodies.swap(true, Relaxed))
    }

    fn traffic(&self, totals: &Totals) -> (Traffic, FunctionStats) {
        let mut stats = FunctionStats::default();
        totals.add_to(&mut stats);
        let traffic = Traffic {
            calls: stats.calls.saturating_sub(stats.cache_hits),
            shared: self.shared_calls.load(Relaxed),
            alone_in_a_crowd: self.alone_in_a_crowd.load(Relaxed),
        };
        (traffic, stats)
    }
}
