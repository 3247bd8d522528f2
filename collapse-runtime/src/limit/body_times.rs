//! How long one scope's bodies take. Pure.

use std::time::{Duration, Instant};

/// Chance makes some bodies slow, but only a queue in the backend makes this many in a row.
const MANY_SLOW: usize = 12;

/// Bodies that have all been slow for this long are taken to have got slower for good.
const LONGEST_SLOW_SPELL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub(super) struct BodyTimes {
    /// A moving average.
    mean: Option<Duration>,
    /// What a body takes when it need not queue in the backend: the lowest that `mean` has been.
    normal: Option<Duration>,
    /// The quickest body of all.
    quickest: Option<Duration>,
    /// When the last body to return began and returned.
    last: Option<(Instant, Instant)>,
    /// Since when every body has been slow, and how many that is.
    slow_spell: Option<(Instant, usize)>,
    running: usize,
    /// Since when bodies have been running with none ending.
    silent_since: Option<Instant>,
}

impl BodyTimes {
    /// What a body takes now. Those that have not ended count with what they have taken so far.
    pub(super) fn current(&self, now: Instant) -> Duration {
        let silence = self.silent_since.map(|since| now - since);
        self.mean.max(silence).unwrap_or_default()
    }

    pub(super) fn normal(&self) -> Option<Duration> {
        self.normal
    }

    pub(super) fn set_normal(&mut self, normal: Duration) {
        (self.normal, self.quickest, self.slow_spell) = (Some(normal), Some(normal), None);
    }

    /// The first bodies may all run during a fault. What batches took before it is a better guess.
    pub(super) fn guess_normal(&mut self, batch_time: Option<Duration>) {
        self.normal = self.normal.or(batch_time);
    }

    pub(super) fn quickest(&self) -> Option<Duration> {
        self.quickest
    }

    pub(super) fn last(&self) -> Option<(Instant, Instant)> {
        self.last
    }

    /// Whether bodies queue in the backend.
    pub(super) fn is_congested(&self, max_wait: Duration, now: Instant) -> bool {
        let is_stuck =
            |since: Instant| now - since > max_wait && self.is_slow(now - since, max_wait);
        self.slow_spell
            .is_some_and(|(_, bodies)| bodies >= MANY_SLOW)
            || (self.running >= MANY_SLOW && self.silent_since.is_some_and(is_stuck))
    }

    pub(super) fn began(&mut self, now: Instant) {
        self.running += 1;
        self.silent_since.get_or_insert(now);
    }

    pub(super) fn returned(&mut self, took: Duration, max_wait: Duration, now: Instant) {
        let mean = self.mean.map_or(took, |mean| (mean * 7 + took) / 8);
        self.mean = Some(mean);
        self.quickest = Some(self.quickest.map_or(took, |quickest| quickest.min(took)));
        self.last = Some((now - took, now));
        self.normal = Some(self.normal.map_or(mean, |normal| normal.min(mean)));
        let (since, bodies) = self.slow_spell.unwrap_or((now, 0));
        self.slow_spell = self.is_slow(took, max_wait).then_some((since, bodies + 1));
        if bodies >= MANY_SLOW && now > since + LONGEST_SLOW_SPELL {
            self.set_normal(mean);
        }
        self.silent_since = Some(now);
        self.left();
    }

    /// A body was dropped, or has returned.
    pub(super) fn left(&mut self) {
        self.running -= 1;
        self.silent_since = self.silent_since.filter(|_| self.running > 0);
    }

    fn is_slow(&self, took: Duration, max_wait: Duration) -> bool {
        self.normal
            .is_none_or(|normal| took > normal * 7 / 4 + max_wait / 25)
    }
}
