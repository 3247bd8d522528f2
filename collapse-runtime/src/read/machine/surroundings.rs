//! What all batches of a partition have in common, and each goes by.

use std::time::Duration;

use crate::config::Limits;
use crate::control::{self, Conditions};

/// What a request may have to wait for, besides a slot.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Pacing {
    #[default]
    None,
    /// The end of a pause, under `retry_after`.
    Pauses,
    /// That, and its turn under `max_requests_per_second`.
    Rate,
}

#[derive(Default)]
pub(super) struct Surroundings {
    /// The callers of all the batches.
    pub(super) waiting: usize,
    /// How many batches are on their way to the backend or there. The open one counts too, unless it
    /// is withheld.
    pub(super) in_flight: usize,
    /// The function's calls have been coming alone, so the next need hardly wait for company.
    pub(super) expects_nobody: bool,
    /// The tasks that wait in the runtime's global queue.
    pub(super) queued_tasks: usize,
    /// Under `on_timeout`, callers get an error at their deadline, so a later answer is of no use.
    pub(super) has_hard_deadlines: bool,
    pub(super) pacing: Pacing,
    /// How many attempts have failed since one was answered.
    pub(super) failures_in_a_row: usize,
    pub(super) conditions: Conditions,
}

impl Surroundings {
    /// How long the open batch gathers.
    pub(super) fn period(&self, limits: &Limits) -> Duration {
        let others = self.in_flight.saturating_sub(1);
        control::period(limits, &self.conditions, others, self.queued_tasks)
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.conditions.is_suspended
    }
}
