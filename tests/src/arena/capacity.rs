//! What a scenario's backend could serve, by arithmetic, so that no case asks the impossible.

use super::scenario::{Load, RECOVERY_MS, Scenario};
use super::trial::MAX_WAIT_MS;

/// A policy has to find the best size of batch, so it is held to only this share of what that gives.
const ATTAINABLE: f64 = 0.7;

impl Scenario {
    /// Of all the pools together, or `None` if they never run out.
    pub(super) fn connections(&self) -> Option<f64> {
        let pools = if self.has_pool_each { self.scopes } else { 1 };
        Some(self.pool? as f64 * f64::from(pools))
    }

    /// For how long a direct call holds a connection, on average.
    pub(super) fn direct_ms(&self) -> f64 {
        (self.query_ms + self.key_ms) as f64 + self.slow_ms()
    }

    /// The part of that which is due to slow keys.
    pub(super) fn slow_ms(&self) -> f64 {
        let ms = self.slow_keys.map_or(0, |slow| slow.ms);
        self.read_share() * self.slow_share() * ms as f64 * self.most_tries()
    }

    /// Whether the calls that arrive in `lost_ms` could be cleared in half the time to recover.
    pub(super) fn can_catch_up(&self, lost_ms: u64) -> bool {
        let (Some(connections), Load::Rate(rate)) = (self.connections(), self.load) else {
            return true;
        };
        let rate = f64::from(rate);
        let batched_ms = (2..=self.largest_useful_batch(rate)).map(|size| self.batched_ms(size));
        let least_ms = batched_ms.fold(self.direct_ms(), |least, ms| least.min(ms / ATTAINABLE));
        let spare = connections * 1000.0 / least_ms - rate * self.most_tries();
        rate * lost_ms as f64 <= spare * RECOVERY_MS as f64 / 2.0
    }

    /// No more than gather in one scope of one function during a query, or half a wait.
    fn largest_useful_batch(&self, rate: f64) -> usize {
        if self.lasting_fault.is_some() {
            return 0;
        }
        let queues = f64::from(self.scopes) * (self.readers + self.writers) as f64;
        let gathered = rate / queues * self.query_ms.max(MAX_WAIT_MS / 2) as f64 / 1000.0;
        (1 + gathered as usize).min(self.largest_batch.unwrap_or(100))
    }

    /// For how long a call holds a connection in batches of `size`, with the bodies that follow.
    fn batched_ms(&self, size: usize) -> f64 {
        let has_none = |share: f64| (1.0 - share).powi(size as i32);
        let slow_ms = self.slow_keys.map_or(0, |slow| slow.ms) as f64;
        let batch_ms = (self.batch_ms + size as u64 * self.key_ms) as f64
            + (1.0 - has_none(self.slow_share())) * slow_ms;
        let answered = has_none(self.poisoned) * has_none(self.slow_share()) * (1.0 - self.absent);
        // A batch that is so much slower than a body comes too late to answer anybody.
        let is_late = self.batch_ms > self.query_ms + MAX_WAIT_MS / 2;
        let unanswered = if is_late { 1.0 } else { 1.0 - answered };
        batch_ms / size as f64 + unanswered * self.direct_ms()
    }

    fn read_share(&self) -> f64 {
        self.readers as f64 / (self.readers + self.writers) as f64
    }

    fn slow_share(&self) -> f64 {
        let slow_keys = self.slow_keys;
        slow_keys.map_or(0.0, |slow| slow.count as f64 / slow.of_every as f64)
    }

    /// For each call, if every try is given up.
    fn most_tries(&self) -> f64 {
        1.0 + self.persistent * f64::from(Self::TRIES - 1)
    }
}
