//! Whether most calls end in the body, and why. Pure.

use super::evidence::{MANY_CALLS, Traffic};
use crate::observe::stats::{Fallbacks, FunctionStats};

/// A failed batch sends all its callers to the body at once. Among fewer batches than this, that
/// may be one bad moment, such as a cold pool at start-up.
const MANY_BATCHES: u64 = 16;

pub(super) fn advice(traffic: Traffic, stats: &FunctionStats) -> Option<String> {
    let fallbacks = &stats.fallbacks;
    // A call that was withheld would have shared a batch, for all that is known.
    let is_busy = traffic.shared + fallbacks.suspended >= MANY_CALLS.max(traffic.calls / 4);
    let is_lasting = stats.failed_batches == 0 || has_lasted(stats);
    let (_, reason) = reasons(fallbacks)
        .into_iter()
        .max_by_key(|(calls, _)| *calls)?;
    (is_busy && is_lasting && fallbacks.total() > traffic.calls / 2).then(|| blame(reason))
}

pub(super) fn advice_for_writes(traffic: Traffic, stats: &FunctionStats) -> Option<String> {
    let fallbacks = &stats.fallbacks;
    // A write that timed out, found its row taken or was withheld was in no batch, but overlapped with one.
    let overlapping =
        traffic.shared + fallbacks.timeout + fallbacks.duplicate + fallbacks.suspended;
    let is_busy = overlapping >= MANY_CALLS.max(traffic.calls / 4);
    // One batch that stalls sends all later calls to the body, though it has not failed.
    let is_lasting = has_lasted(stats);
    let reasons = [
        (
            fallbacks.error,
            "`split_if` halves their batches until they are alone: have the batch function return \
            a result for each item",
        ),
        (
            fallbacks.duplicate,
            "another item has their `unique_by` value: have the batch function add up repeats, and \
            write `independent`",
        ),
        (
            fallbacks.timeout,
            "they wait longer than `max_wait_ms` for a batch to start: raise that, \
            `max_concurrent_batches` or `max_batch_size`",
        ),
    ];
    let (_, reason) = reasons.into_iter().max_by_key(|(calls, _)| *calls)?;
    (is_busy && is_lasting && fallbacks.total() > traffic.calls / 2).then(|| blame(reason))
}

fn has_lasted(stats: &FunctionStats) -> bool {
    stats.batches >= MANY_BATCHES || stats.fallbacks.suspended > 0
}

fn blame(reason: &str) -> String {
    format!("most calls end in the body, mainly because {reason}.")
}

/// Each reason with its cure, and the calls that fell back for it. Suspension is none: it follows
/// from one of these.
fn reasons(fallbacks: &Fallbacks) -> [(u64, &'static str); 6] {
    [
        (
            fallbacks.timeout,
            "their batch outlasts `max_wait_ms`: raise that, or lower `max_batch_size`",
        ),
        (
            fallbacks.error,
            "the batch function returns errors: fix it, or lower `max_batch_size` if only large \
            batches fail",
        ),
        (
            fallbacks.panic,
            "the batch function panics: see the lines that say \"batch failed\"",
        ),
        (
            fallbacks.abandoned,
            "the callers that run their batch are dropped or stall: write `spawn`",
        ),
        (
            fallbacks.missing,
            "the batch has no value for their key: return an `Option` or write `on_missing`, or \
            write `match_by` if the store respells keys",
        ),
        (
            fallbacks.duplicate,
            "the batch has several values for their key: return one, or collect them with \
            `group_by`",
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The advice after `calls`, all of which shared their batches, unless `change` says otherwise.
    fn after(calls: u64, change: fn(&mut Traffic, &mut FunctionStats)) -> Option<String> {
        let mut traffic = Traffic {
            calls,
            shared: calls,
            alone_in_a_crowd: 0,
        };
        let mut stats = FunctionStats::default();
        change(&mut traffic, &mut stats);
        advice(traffic, &stats)
    }

    #[test]
    fn reasons_add_up_and_the_main_one_is_named() {
        let advice = after(1000, |_, stats| {
            (stats.fallbacks.missing, stats.fallbacks.duplicate) = (300, 201);
        });
        assert!(advice.unwrap().contains("`on_missing`"));
        assert_eq!(after(1000, |_, it| it.fallbacks.missing = 500), None);
    }

    #[test]
    fn suspended_calls_count_and_the_reason_for_the_suspension_is_named() {
        let advice = after(1000, |_, stats| {
            (stats.fallbacks.missing, stats.fallbacks.suspended) = (100, 900);
        });
        assert!(advice.unwrap().contains("`on_missing`"));
    }

    #[test]
    fn light_traffic_gets_no_advice() {
        assert_eq!(after(255, |_, stats| stats.fallbacks.missing = 255), None);
        let rarely_overlapping = after(100_000, |traffic, stats| {
            (traffic.shared, stats.fallbacks.missing) = (1000, 100_000);
        });
        assert_eq!(rarely_overlapping, None);
    }

    #[test]
    fn a_few_large_failed_batches_are_one_bad_moment() {
        let few = after(1000, |_, stats| {
            (stats.batches, stats.failed_batches, stats.fallbacks.timeout) = (2, 2, 1000);
        });
        let many = after(1000, |_, stats| {
            (stats.batches, stats.failed_batches, stats.fallbacks.timeout) = (20, 20, 1000);
        });
        assert_eq!(few, None);
        assert!(many.unwrap().contains("`max_wait_ms`"));
    }
}
