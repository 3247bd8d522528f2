//! What a batch adds to its function's stats and log.

use std::time::Instant;

use super::batch::{Batch, End};
use super::machine::{Tally, Trouble};
use crate::observe::{Counter, Telemetry};

pub(super) fn trouble<P>(telemetry: &Telemetry, batch: &Batch<P>, trouble: Trouble, now: Instant) {
    telemetry.count(Counter::FailedBatches, 1);
    let problem = match trouble {
        Trouble::TimedOut {
            after,
            was_sent: true,
        } => format!("timed out after {after:?}"),
        Trouble::TimedOut { after, .. } => {
            format!("timed out after {after:?} before it could start")
        }
        Trouble::Abandoned => "each caller that ran it was dropped or stalled".to_owned(),
        Trouble::Failed => return,
    };
    telemetry.log_failed_batch(batch.span.get(telemetry.name()).as_deref(), &problem, now);
}

pub(super) fn ended<P>(telemetry: &Telemetry, batch: &Batch<P>, tally: &Tally) {
    telemetry.count(Counter::Calls, tally.calls);
    telemetry.count(Counter::MergedCalls, tally.merged);
    telemetry.count(Counter::Restarts, tally.restarts);
    telemetry.count(Counter::ResentBatches, tally.resent);
    telemetry.count(Counter::UnbatchedCalls, tally.unbatched);
    if let Some(sent) = tally.sent {
        let stopped = sent.stopped.unwrap_or(sent.at);
        telemetry.count_batch(sent.keys, || (sent.at - sent.opened, stopped - sent.at));
    }
    match batch.end.get() {
        Some(End::Rejected(_) | End::Refused(..)) if !tally.is_reported => {
            telemetry.count(Counter::FailedBatches, 1)
        }
        Some(End::Split(..)) => telemetry.count(Counter::SplitBatches, 1),
        _ => {}
    }
    if tally.backlog_change != 0 {
        telemetry.move_queue_depth(tally.backlog_change);
    }
    batch
        .span
        .close(tally.calls, tally.sent.map(|sent| sent.keys));
}
