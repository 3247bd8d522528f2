//! Smaller batches, where they keep a quick backend and the service busy at once.
//!
//! If all callers wait in one batch, the service idles while it runs, and the backend while they call
//! again. Smaller batches overlap the two, but are worse on a backend that runs one query at a time.
//! Nothing tells which it is, so a smaller size is tried, and kept for as long as it serves more calls.

use std::time::{Duration, Instant};

use super::level::{Ending, Lesson};
use super::tuning::{FIRST_CYCLES, LEAST_GAIN, LEAST_GAP, LONGEST_TRIAL, MANY_KEYS, PARTS};
use crate::config::Limits;
use crate::gather::MAX_YIELDING;

#[derive(Default)]
pub(super) struct Overlap {
    last_reply: Option<Instant>,
    cycles: Cycles,
    trial: Option<Trial>,
    /// Each multiplies the cycles before the next trial, so that trials that do not pay cost ever less.
    failed_trials: u32,
}

/// The latest batches, for as long as each was large, and began a short gap after the last had ended.
#[derive(Default)]
struct Cycles {
    count: u32,
    calls: u32,
    time: Duration,
}

struct Trial {
    batch_size: usize,
    /// The pace to keep: a little quicker than that of the cycles before the trial.
    time_per_call: Duration,
    /// When the trial will have fallen behind that pace, unless more calls are answered.
    ends: Instant,
    /// The greatest lead that it can keep, so that old gains do not hide a change of load or backend.
    lead: Duration,
    /// When the calls that it has answered were due, at that pace.
    due: Instant,
    batches: u32,
    /// What the latest of them took.
    batch_time: Duration,
}

impl Overlap {
    /// Changes the limits of a batch that is about to open.
    pub(super) fn adjust(&mut self, limits: &mut Limits, now: Instant) {
        let Some(trial) = &self.trial else { return };
        if now < trial.ends && trial.batches < LONGEST_TRIAL {
            limits.max_batch_size = limits.max_batch_size.min(trial.batch_size);
            return;
        }
        // The callers are in groups, which would stay apart, each queueing behind the others.
        limits.least_period = trial.batch_time * PARTS;
        let has_paid = trial.due > now.min(trial.ends);
        self.failed_trials = if has_paid { 0 } else { self.failed_trials + 1 };
        self.trial = None;
    }

    pub(super) fn learn(&mut self, lesson: &Lesson, now: Instant) {
        let Ending::Replied { answered, .. } = lesson.ending else {
            return;
        };
        let (calls, took) = (answered as u32, now - lesson.began);
        let last_reply = self.last_reply.replace(now);
        let Some(trial) = &mut self.trial else {
            let gap = last_reply.map_or(Duration::ZERO, |last| lesson.began - last);
            return self.watch(lesson.keys, calls, gap, took, now);
        };
        (trial.batches, trial.batch_time) = (trial.batches.saturating_add(1), took);
        if now < trial.ends {
            trial.due += trial.time_per_call * calls;
            trial.ends = (trial.ends + trial.time_per_call * calls).min(now + trial.lead);
        }
    }

    fn watch(&mut self, keys: usize, calls: u32, gap: Duration, took: Duration, now: Instant) {
        // A longer gap is a lull, since callers that keep coming are not waited for that long.
        let is_cycle = keys >= MANY_KEYS && gap < MAX_YIELDING && gap > took.mul_f64(LEAST_GAP);
        let mut cycles = std::mem::take(&mut self.cycles);
        cycles.count += 1;
        cycles.calls = cycles.calls.saturating_add(calls);
        cycles.time += gap + took;
        if is_cycle && cycles.count < FIRST_CYCLES.pow(1 + self.failed_trials.min(5)) {
            self.cycles = cycles;
        } else if is_cycle {
            let lead = cycles.time / cycles.count * FIRST_CYCLES;
            self.trial = Some(Trial {
                batch_size: keys / PARTS as usize,
                time_per_call: cycles.time.div_f64(1.0 + LEAST_GAIN) / cycles.calls.max(1),
                ends: now + lead,
                lead,
                due: now,
                batches: 0,
                batch_time: took,
            });
        }
    }
}
