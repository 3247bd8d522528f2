//! Under `retry_after`: what a call keeps from one refused batch to the next.

use std::task::Waker;
use std::time::Instant;

use crate::control::MOST_TRIES;
use crate::rt::Timer;

#[derive(Default)]
pub(crate) struct Tries {
    made: u8,
    /// Under `on_timeout`, the deadline of its first batch holds for all.
    deadline: Option<Instant>,
    timer: Option<Timer>,
}

/// What a call that is still waiting does next.
pub(crate) enum AfterRefusal {
    NotRefused,
    JoinAgain,
    /// Poll it, for it has gone on as after any other error.
    GaveUp,
    /// For `on_timeout`.
    TimedOut,
}

impl Tries {
    /// Its batch was refused, after `made` tries. Whether there are any left.
    pub(super) fn count(&mut self, made: u8, deadline: Option<Instant>) -> bool {
        self.made += made;
        self.deadline = self.deadline.or(deadline);
        self.made < MOST_TRIES
    }

    /// If not, `waker` is woken when it has.
    pub(super) fn has_timed_out(&mut self, waker: &Waker) -> bool {
        self.timer = self.deadline.and_then(|at| Timer::start(at, waker));
        self.deadline.is_some() && self.timer.is_none()
    }
}
