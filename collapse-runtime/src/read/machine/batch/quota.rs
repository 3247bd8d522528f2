//! A batch for a service with a quota: held for its turn, or sent again with its callers still in it.
//!
//! A body would need a turn too, and would serve one key with it. So neither releases the callers.

use super::{Batch, Moment};
use crate::control::{self, MOST_TRIES};
use crate::read::machine::effect::{AttemptId, Trouble};
use crate::read::machine::phase::{Phase, Resend, Wait};
use crate::read::machine::surroundings::Pacing;

impl Batch {
    /// It waits for its turn, or no longer does. That wait does not count toward `max_wait`, unless
    /// the callers have asked for an error at their deadline.
    pub(crate) fn set_held(&mut self, is_held: bool, at: &mut Moment<'_>) {
        // Another caller may have started it since.
        let is_waiting = !matches!(self.phase, Phase::Running(_));
        let is_held = is_held && is_waiting && !at.scope.has_hard_deadlines;
        if std::mem::replace(&mut self.is_held, is_held) {
            self.renew_deadline(at);
        }
    }

    fn renew_deadline(&mut self, at: &Moment<'_>) {
        if !self.is_released() && !at.scope.has_hard_deadlines {
            self.wait = Wait::Until(at.now + self.limits.max_wait);
        }
    }

    pub(crate) fn is_running(&mut self, attempt: AttemptId) -> bool {
        self.run_of(attempt).is_some()
    }

    /// Whether an error that is one key's fault could be another key's than its callers'.
    pub(crate) fn may_hide_a_bad_key(&self) -> bool {
        self.keys_sent > 1 && self.callers.len() > 0
    }

    /// Whether an error of no known kind is best met by halves alone.
    pub(super) fn halves_before_bodies(&self, at: &Moment<'_>) -> bool {
        let is_batching = !self.is_released() && !at.scope.is_suspended();
        at.scope.pacing == Pacing::Rate && is_batching && self.may_hide_a_bad_key()
    }

    /// One bad key makes two failures in a row at most. More are likely an outage, in which each
    /// halving only adds a request to the backlog. So halvings get rarer as the failures go on.
    pub(super) fn fail_under_a_rate(&mut self, at: &mut Moment<'_>) {
        match at.scope.failures_in_a_row.is_power_of_two() {
            true => self.halve(control::Ending::Failed, at),
            false => self.send_again(control::Ending::Failed, Resend::Whole, at),
        }
    }

    /// Ends the attempt, so that its keys are sent again in halves.
    pub(crate) fn halve(&mut self, ending: control::Ending, at: &mut Moment<'_>) {
        match self.callers.demand.wanted_keys() {
            1 => self.send_again(ending, Resend::Whole, at),
            _ => self.send_again(ending, Resend::InHalves, at),
        }
    }

    /// The service has asked for a pause. Gives the tries that it has had, if it is to end.
    ///
    /// Its callers then join again, which fills batches. But that would put the keys of a half among
    /// others, and start the search for the bad one afresh. So a half stays as it is.
    pub(crate) fn refuse(&mut self) -> Option<u8> {
        let is_half = self.tally.sent.is_none();
        self.refusals += 1;
        if is_half && self.refusals < MOST_TRIES && self.callers.len() > 0 {
            return None;
        }
        if !is_half {
            // Each call is counted with the batch that it stays in.
            let (calls, keys) = (self.callers.len(), self.callers.demand.wanted_keys());
            self.tally.calls -= calls as u64;
            self.tally.merged -= (calls - keys) as u64;
        }
        Some(self.refusals)
    }

    pub(crate) fn send_whole_again(&mut self, at: &mut Moment<'_>) {
        self.send_again(self.handled(), Resend::Whole, at);
    }

    /// What the controller hears of an error that an option handles: no reason to suspend batching.
    pub(crate) fn handled(&self) -> control::Ending {
        control::Ending::Replied {
            answered: self.callers.len(),
            unanswered: 0,
        }
    }

    fn send_again(&mut self, ending: control::Ending, resend: Resend, at: &mut Moment<'_>) {
        self.teach(ending, at);
        self.report(Trouble::Failed, at);
        self.renew_deadline(at);
        self.end_send(resend, at);
        self.review(at);
    }
}
