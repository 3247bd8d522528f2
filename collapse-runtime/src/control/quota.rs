//! What a service with a quota allows: requests at a rate, and none while it has asked for a pause.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::ScopeId;

/// Under `retry_after`, a key is sent this often before the error is treated like any other.
pub(crate) const MOST_TRIES: u8 = 5;

/// A second's requests are spread over this long. The service counts them as they arrive, and one
/// that is quicker on its way than an earlier one must not be counted in that one's second.
const SECOND: Duration = Duration::from_millis(1020);

/// Timers tick once a millisecond, so a higher rate than this sends several requests at each step.
const MOST_STEPS: usize = 100;

/// Longer pauses are cut to this, so that their ends cannot overflow.
const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// How many requests may be sent within how long, for no second to have more than `rate`.
pub(crate) fn spacing(rate: usize) -> (usize, Duration) {
    let requests = rate.div_ceil(MOST_STEPS);
    (requests, SECOND / (rate / requests) as u32)
}

/// When each paused scope may send again. A pause outlives the scope's partition.
#[derive(Default)]
pub(crate) struct Pauses(HashMap<ScopeId, Instant, FixedState>);

impl Pauses {
    /// A shorter pause does not end a longer one.
    pub(crate) fn begin(&mut self, scope: ScopeId, pause: Duration, now: Instant) {
        // Only when the map would grow, which keeps the cost constant for each pause.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, end| now < *end);
            self.0.shrink_to(2 * self.0.len());
        }
        let end = self.0.entry(scope).or_insert(now);
        *end = (*end).max(now + pause.min(LONGEST_PAUSE));
    }

    /// `None` if the scope is not paused.
    pub(crate) fn end(&self, scope: ScopeId, now: Instant) -> Option<Instant> {
        self.0.get(&scope).copied().filter(|end| now < *end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_has_more_than_the_rate_and_little_of_it_is_lost() {
        for rate in (1..3000).chain([1_000_000]) {
            let (requests, within) = spacing(rate);
            let steps = 1_000_000_000_u128.div_ceil(within.as_nanos()) as usize;
            assert!(requests * steps <= rate, "{rate}");
            assert!(
                requests as f64 / within.as_secs_f64() >= 0.96 * rate as f64,
                "{rate}"
            );
        }
    }

    #[test]
    fn pauses_that_are_over_are_forgotten() {
        let (mut pauses, start) = (Pauses::default(), Instant::now());
        for scope in 0..1000 {
            pauses.begin(scope, SECOND, start + SECOND * scope as u32);
        }
        assert!(pauses.0.len() < 8);
    }
}
