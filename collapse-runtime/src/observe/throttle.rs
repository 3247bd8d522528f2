//! A bound on how often one kind of line is logged.

use std::mem;
use std::time::{Duration, Instant};

use crate::rt::Mutex;

const MOST_LINES: u32 = 10;
const PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Throttle(Mutex<State>);

#[derive(Default)]
struct State {
    period_began: Option<Instant>,
    logged: u32,
    skipped: u64,
}

impl Throttle {
    /// If a line may be logged now, how many were skipped before it.
    pub(super) fn admit(&self, now: Instant) -> Option<u64> {
        let mut state = self.0.lock();
        // Runtimes have their own clocks, so `now` may be either side of the period's start.
        let is_near = |began: Instant| now.max(began) - now.min(began) < PERIOD;
        if !state.period_began.is_some_and(is_near) {
            (state.period_began, state.logged) = (Some(now), 0);
        }
        if state.logged == MOST_LINES {
            state.skipped += 1;
            return None;
        }
        state.logged += 1;
        Some(mem::take(&mut state.skipped))
    }
}
