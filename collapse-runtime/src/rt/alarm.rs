//! One timer for a piece of locked state.
//!
//! The time is chosen under the lock, but the timer is started outside it, because a timer may
//! fire at once. So arming takes two steps: [`Alarm::advance_to`], then [`Alarm::install`].

use std::time::Instant;

use super::provider::Timer;

#[derive(Default)]
pub(crate) struct Alarm {
    /// When the state next wants to be looked at. `timer` may lag behind this.
    due: Option<Instant>,
    timer: Option<(Instant, Timer)>,
}

/// The alarm's runtime has shut down, so it will never ring again.
pub(crate) struct RuntimeGone;

impl Alarm {
    /// Whether a timer must be started for `at`. An alarm only moves earlier: ringing too soon
    /// costs a look at the state, which then sets it again.
    pub(crate) fn advance_to(&mut self, at: Instant) -> bool {
        let is_earlier = self.due.is_none_or(|due| at < due);
        if is_earlier {
            self.due = Some(at);
        }
        is_earlier
    }

    /// Keeps `timer` if it is still the one wanted. Gives back a timer to drop outside the lock.
    pub(crate) fn install(&mut self, at: Instant, timer: Timer) -> Option<Timer> {
        if self.due != Some(at) {
            return Some(timer);
        }
        self.timer.replace((at, timer)).map(|(_, old)| old)
    }

    /// Notes that a timer fired, or that the one for `unstarted` could not be started.
    pub(crate) fn ring(
        &mut self,
        now: Instant,
        unstarted: Option<Instant>,
    ) -> Result<(), RuntimeGone> {
        self.due = self.due.filter(|due| now < *due);
        let fired = self.timer.as_ref().filter(|(_, timer)| timer.has_fired());
        // Only a shutdown ends a timer early.
        match unstarted.or(fired.map(|(at, _)| *at)) {
            Some(at) if now < at => Err(RuntimeGone),
            _ => Ok(()),
        }
    }

    /// Gives back the timer, to drop outside the lock.
    pub(crate) fn clear(&mut self) -> Option<Timer> {
        self.due = None;
        self.timer.take().map(|(_, timer)| timer)
    }
}
