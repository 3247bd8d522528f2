//! What all batches of a partition have in common, and each goes by.

use std::time::Duration;

use super::cost::Cost;
use crate::config::Limits;
use crate::gather::Load;
use crate::limit::Conditions;

#[derive(Default)]
pub(super) struct Surroundings {
    /// The callers of all the batches.
    pub(super) waiting: usize,
    /// How many batches are on their way to the backend or there. The open one counts too, unless it
    /// is withheld.
    pub(super) in_flight: usize,
    /// The function's calls have been coming alone, so the next need hardly wait for company.
    pub(super) expects_nobody: bool,
    pub(super) has_other_workers: bool,
    pub(super) load: Load,
    pub(super) cost: Cost,
    /// `None` until the scope has had trouble.
    pub(super) conditions: Option<Conditions>,
}

impl Surroundings {
    pub(super) fn note_batch(&mut self, keys: usize, took: Duration) {
        self.load.note_batch_time(took);
        self.cost.note(keys, took);
    }

    /// How long the open batch gathers.
    pub(super) fn period(&self, limits: &Limits) -> Duration {
        self.load.period(limits, self.in_flight.saturating_sub(1))
    }

    /// How long a query should take: the longer of the recent batches' mean and the quickest body.
    pub(super) fn query_time(&self) -> Duration {
        let batch_time = self.load.batch_time().unwrap_or_default();
        batch_time.max(self.conditions().body_time)
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.conditions.as_ref().is_some_and(|it| it.is_suspended)
    }

    pub(super) fn conditions(&self) -> Conditions {
        self.conditions.unwrap_or_default()
    }
}
