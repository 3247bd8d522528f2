//! What an ended batch adds to its function's stats and log.

use tokio::time::Instant;

use super::Outcome;
use super::batch::{Batch, Ending};
use super::state::Tally;
use crate::observe::{Cause, Counter};

pub(super) fn batch_ended(batch: &Batch, tally: &Tally, now: Instant) {
    let telemetry = &batch.group.function.telemetry;
    telemetry.count(Counter::Calls, tally.calls);
    telemetry.count(Counter::MergedCalls, tally.merged);
    if let Some((started, keys)) = tally.started {
        telemetry.count(Counter::Restarts, u64::from(tally.attempts - 1));
        telemetry.count_batch(keys, started - tally.opened, now - started);
    }
    if tally.backlog_change != 0 {
        telemetry.move_queue_depth(tally.backlog_change);
    }
    let span = batch
        .span
        .close(tally.calls, tally.started.map(|(_, keys)| keys));
    let Ending { outcome, demand } = batch.ending.get().expect("the batch has ended");
    if let Outcome::Failed(_) | Outcome::Rejected(_) = outcome {
        telemetry.count(Counter::FailedBatches, 1);
    }
    let Outcome::Failed(cause) = *outcome else {
        return;
    };
    telemetry.count_fallbacks(cause, demand.all_callers());
    let max_wait = batch.limits.max_wait;
    let problem = match (cause, tally.started) {
        (Cause::Timeout, Some(_)) => format!("timed out after {max_wait:?}"),
        (Cause::Timeout, None) => format!("timed out after {max_wait:?} before it could start"),
        (Cause::Abandoned, _) => "each caller that ran it was dropped or stalled".to_owned(),
        // The runner logs the failures that it witnesses, with their message.
        _ => return,
    };
    telemetry.log_failed_batch(span.as_deref(), &problem);
}
