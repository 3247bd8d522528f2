//! How many bodies one scope may run at once, found by trying.
//!
//! A body's time alone cannot tell a slow backend from a full one. But only a full one gets slower
//! when it is given more, and quicker when it is given less. So the limit moves in rounds, and each
//! round times a few bodies that began with nearly every slot in use. If their time followed the
//! limit, the backend is full and the limit falls. If not, it rises. A round with no such bodies
//! never ends, so a limit that is not reached stays as it is.

use std::time::{Duration, Instant};

/// Where the limit starts.
pub(super) const FIRST_LIMIT: usize = 64;
const LOWEST_LIMIT: usize = 4;
const HIGHEST_LIMIT: usize = 1 << 20;

/// A round ends when just over half of this many timed bodies have, so it takes their median.
const MOST_TIMED: usize = 9;

/// A round whose timed bodies hang is begun again after this long.
const LONGEST_ROUND: Duration = Duration::from_secs(30);

/// Names the round for which a body is timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RoundId(u32);

#[derive(Clone, Debug)]
pub(super) struct Sizing {
    limit: usize,
    round: Round,
    /// The limit of the round before, and the time that it found.
    last: Option<(usize, Duration)>,
    /// What a body takes when the backend is not full, as far as is known.
    unloaded: Duration,
}

#[derive(Clone, Debug, Default)]
struct Round {
    number: u32,
    began: Option<Instant>,
    timed: usize,
    ended: usize,
    longest: Duration,
}

impl Default for Sizing {
    fn default() -> Self {
        Self {
            limit: FIRST_LIMIT,
            round: Round::default(),
            last: None,
            unloaded: Duration::MAX,
        }
    }
}

impl Sizing {
    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// A body has begun, which brought the slots in use to `in_use`. Gives a round if it is timed.
    pub(super) fn body_began(&mut self, in_use: usize, now: Instant) -> Option<RoundId> {
        if self.round.began.is_some_and(|at| now > at + LONGEST_ROUND) {
            self.next_round();
        }
        let is_near_limit = in_use + self.limit / 8 >= self.limit && in_use <= self.limit;
        (is_near_limit && self.round.timed < self.timed_in_a_round()).then(|| {
            self.round.timed += 1;
            self.round.began.get_or_insert(now);
            RoundId(self.round.number)
        })
    }

    /// Bodies that take up to `harmless` cannot be delaying batches by much.
    pub(super) fn body_ended(
        &mut self,
        round: Option<RoundId>,
        took: Duration,
        harmless: Duration,
    ) {
        if self.last.is_none() {
            self.unloaded = self.unloaded.min(took);
        }
        if round != Some(RoundId(self.round.number)) {
            return;
        }
        self.round.ended += 1;
        self.round.longest = self.round.longest.max(took);
        if self.round.ended > self.timed_in_a_round() / 2 {
            self.step(self.round.longest, harmless);
            self.next_round();
        }
    }

    /// A body that was cut short tells nothing, so another is timed in its place.
    pub(super) fn body_dropped(&mut self, round: Option<RoundId>) {
        self.round.timed -= usize::from(round == Some(RoundId(self.round.number)));
    }

    fn step(&mut self, time: Duration, harmless: Duration) {
        let limit = self.limit;
        let ratio = |a: Duration, b: Duration| a.as_secs_f64() / b.as_secs_f64();
        let is_quick = time <= harmless || ratio(time, self.unloaded) <= 1.6;
        let next = match self.last {
            Some((lower, before)) if lower < limit && ratio(time, before) < 1.15 => limit * 4,
            _ if is_quick => limit * 2,
            // The first bodies to end had the backend to themselves.
            None => (limit as f64 / ratio(time, self.unloaded).min(4.0)) as usize,
            Some((lower, before)) if lower < limit && ratio(time, before) > 1.4 => limit / 2,
            Some((higher, before)) if higher > limit && ratio(before, time) > 1.4 => limit / 2,
            Some((other, _)) => {
                self.unloaded = time;
                limit.max(other) * 2
            }
        };
        self.unloaded = self.unloaded.min(time);
        self.last = Some((limit, time));
        self.limit = next.clamp(LOWEST_LIMIT, HIGHEST_LIMIT);
    }

    fn timed_in_a_round(&self) -> usize {
        self.limit.min(MOST_TIMED)
    }

    fn next_round(&mut self) {
        self.round = Round {
            number: self.round.number.wrapping_add(1),
            ..Round::default()
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after each of `rounds` rounds with every slot in use, on a first-come pool.
    fn limits(sizing: &mut Sizing, pool: usize, query_ms: usize, rounds: usize) -> Vec<usize> {
        let time =
            |running: usize| Duration::from_millis((query_ms * running.max(pool) / pool) as u64);
        let mut round = |_| {
            let limit = sizing.limit();
            sizing.body_ended(None, time(1), Duration::from_millis(125));
            for round in [(); MOST_TIMED].map(|()| sizing.body_began(limit, Instant::now())) {
                sizing.body_ended(round, time(limit), Duration::from_millis(125));
            }
            sizing.limit()
        };
        (0..rounds).map(&mut round).collect()
    }

    #[test]
    fn it_grows_however_slow_a_backend_is_that_never_fills() {
        for query_ms in [1, 200, 5000] {
            let limits = limits(&mut Sizing::default(), 1 << 20, query_ms, 3);
            assert_eq!(limits, [128, 512, 2048]);
        }
    }

    #[test]
    fn it_keeps_a_small_pool_busy_and_its_queue_short() {
        for (pool, query_ms) in [(4, 200), (10, 100), (10, 600), (50, 300), (200, 200)] {
            let settled = limits(&mut Sizing::default(), pool, query_ms, 30).split_off(5);
            let is_near = |limit: &usize| (pool * 3 / 4..=pool * 4).contains(limit);
            assert!(settled.iter().all(is_near), "{pool}: {settled:?}");
        }
    }

    #[test]
    fn a_backend_that_becomes_slower_for_good_is_not_taken_for_a_full_one() {
        let mut sizing = Sizing::default();
        limits(&mut sizing, 1 << 20, 50, 2);
        assert_eq!(limits(&mut sizing, 1 << 20, 400, 3), [256, 1024, 4096]);
    }
}
