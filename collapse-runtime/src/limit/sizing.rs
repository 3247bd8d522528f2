//! How many bodies one scope may run at once, found by trying. Pure.
//!
//! The limit moves in rounds. Each times a few bodies that began with nearly every slot in use. If
//! they were about as quick as on an idle backend, the limit rises, and if not, it falls. A round
//! with no such bodies never ends, so a limit that is not reached stays as it is.
//!
//! A backend may also be slow without being full. Then a lower limit makes it no quicker, and when
//! that has been seen, its new time is taken as normal and the limit goes back up.

use std::time::{Duration, Instant};

use super::body_times::BodyTimes;

/// Where the limit starts.
pub(super) const FIRST_LIMIT: usize = 64;
const LOWEST_LIMIT: usize = 4;
const HIGHEST_LIMIT: usize = 1 << 20;

/// A round times up to this many bodies, and is judged by the one that completes the quickest third.
/// A queue in the backend delays them all. The mean or the slowest would follow a few unlucky queries,
/// and the quickest would follow a single cache hit.
const MOST_TIMED: usize = 9;

/// A round whose timed bodies hang is begun again after this long.
const LONGEST_ROUND: Duration = Duration::from_secs(30);

/// How things stood when a body began.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    round: u32,
    in_use: usize,
    is_timed: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Sizing {
    limit: usize,
    round: Round,
    descent: Option<Descent>,
}

/// The limit has been cut `from` a higher one, and every round since has found about this `time`.
#[derive(Clone, Copy, Debug)]
struct Descent {
    from: usize,
    time: Duration,
}

#[derive(Clone, Debug, Default)]
struct Round {
    number: u32,
    began: Option<Instant>,
    timed: usize,
    ended: usize,
    has_resends: bool,
}

impl Default for Sizing {
    fn default() -> Self {
        Self {
            limit: FIRST_LIMIT,
            round: Round::default(),
            descent: None,
        }
    }
}

impl Sizing {
    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// A body has begun, which brought the slots in use to `in_use`.
    pub(super) fn body_began(&mut self, in_use: usize, now: Instant) -> Start {
        if self.round.began.is_some_and(|at| now > at + LONGEST_ROUND) {
            self.next_round();
        }
        let is_near_limit = in_use + self.limit / 8 >= self.limit && in_use <= self.limit;
        let is_timed = is_near_limit && self.round.timed < self.timed_in_a_round();
        if is_timed {
            self.round.timed += 1;
            self.round.began.get_or_insert(now);
        }
        Start {
            round: self.round.number,
            in_use,
            is_timed,
        }
    }

    /// `times` has been told of this body already.
    pub(super) fn body_returned(
        &mut self,
        start: Start,
        took: Duration,
        times: &mut BodyTimes,
        max_wait: Duration,
        now: Instant,
    ) {
        if start.round != self.round.number {
            return;
        }
        let normal = times.normal().unwrap_or(took);
        // A queue this long keeps the backend busy, and yet delays batches little. Keys that are
        // sent again in halves pass through it many times.
        let harmless = max_wait / if self.round.has_resends { 25 } else { 4 };
        let tolerated = normal + harmless.max(normal * 3 / 4);
        self.round.ended += usize::from(start.is_timed);
        let is_round_over = self.round.ended >= self.timed_in_a_round().div_ceil(3);
        let limit = if took > tolerated && times.is_congested(max_wait, now) {
            // There is no need to wait for a body that began at the limit.
            self.lower(start.in_use.min(self.limit), took, tolerated, times)
        } else if !is_round_over {
            return;
        } else if took > tolerated {
            self.lower(self.limit, took, tolerated, times)
        } else {
            let has_no_queue = self.descent.take().is_none() && took <= normal * 9 / 8;
            self.limit * if has_no_queue { 4 } else { 2 }
        };
        self.limit = limit.clamp(LOWEST_LIMIT, HIGHEST_LIMIT);
        self.next_round();
    }

    /// Batches are being sent again. They take any connection that a lower limit frees, so bodies get no
    /// quicker. That must not be taken for a backend that is slow without being full.
    pub(super) fn note_resend(&mut self) {
        self.descent = None;
        self.round.has_resends = true;
    }

    /// A body that was cut short tells nothing, so another is timed in its place.
    pub(super) fn body_dropped(&mut self, start: Start) {
        self.round.timed -= usize::from(start.is_timed && start.round == self.round.number);
    }

    /// The next limit, now that a body which began as one of `running` took too long.
    fn lower(
        &mut self,
        running: usize,
        took: Duration,
        tolerated: Duration,
        times: &mut BodyTimes,
    ) -> usize {
        let cut = (running as f64 * tolerated.div_duration_f64(took).clamp(0.25, 0.7)) as usize;
        let is_no_quicker =
            |descent: &Descent| took.max(descent.time) <= took.min(descent.time) * 5 / 4;
        match self.descent.filter(is_no_quicker) {
            Some(Descent { from, .. }) if running <= (from / 3).max(LOWEST_LIMIT) => {
                times.set_normal(took);
                self.descent = None;
                from
            }
            Some(Descent { from, .. }) => cut.min(from / 3),
            None => {
                self.descent = Some(Descent {
                    from: running,
                    time: took,
                });
                cut
            }
        }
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

    #[derive(Default)]
    struct Scope(Sizing, BodyTimes);

    impl Scope {
        /// The limit after each of `rounds` rounds with every slot in use, on a first-come pool.
        fn limits(&mut self, pool: usize, query_ms: usize, rounds: usize) -> Vec<usize> {
            let (Self(sizing, times), now) = (self, Instant::now());
            let (ms, max_wait) = (
                |ms: usize| Duration::from_millis(ms as u64),
                Duration::from_millis(500),
            );
            times.guess_normal(Some(ms(query_ms)));
            let round = |_| {
                let limit = sizing.limit();
                let took = ms(query_ms * limit.max(pool) / pool);
                for start in [(); MOST_TIMED].map(|()| sizing.body_began(limit, now)) {
                    times.began(now);
                    times.returned(took, max_wait, now);
                    sizing.body_returned(start, took, times, max_wait, now);
                }
                sizing.limit()
            };
            (0..rounds).map(round).collect()
        }
    }

    #[test]
    fn it_grows_however_slow_a_backend_is_that_never_fills() {
        for query_ms in [1, 200, 5000] {
            assert_eq!(
                Scope::default().limits(1 << 20, query_ms, 3),
                [256, 1024, 4096]
            );
        }
    }

    #[test]
    fn it_keeps_a_small_pool_busy_and_its_queue_short() {
        for (pool, query_ms) in [(4, 200), (10, 100), (10, 600), (50, 300), (200, 200)] {
            let settled = Scope::default().limits(pool, query_ms, 30).split_off(5);
            let is_near = |limit: &usize| (pool..=pool * 5).contains(limit);
            assert!(settled.iter().all(is_near), "{pool}: {settled:?}");
        }
    }

    #[test]
    fn a_backend_that_becomes_slower_for_good_is_not_taken_for_a_full_one() {
        let mut scope = Scope::default();
        assert_eq!(scope.limits(1 << 20, 50, 1), [256]);
        assert_eq!(scope.limits(1 << 20, 400, 4), [112, 49, 256, 1024]);
    }
}
