//! What became of each call of a run, and the figures drawn from that.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    /// Also the fate of a caller that panicked.
    Waiting,
    AnsweredAt(u64),
    /// It got the backend's error.
    Failed,
    HungUp,
    /// It got an answer that was stale, or not its own.
    Wronged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Call {
    pub began: u64,
    pub fate: Fate,
}

/// Totals at the end of one second.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub batches: u64,
    pub bodies: u64,
    /// Callers that have no answer yet.
    pub waiting: usize,
    /// The function's line in `stats`, which counts every run in the process.
    pub stats: String,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// In the order in which they began.
    pub(super) calls: Vec<Call>,
    /// One for each second.
    pub samples: Vec<Sample>,
    /// Every caller was given the time to end.
    pub(super) is_drained: bool,
}

impl Record {
    /// The latency of a call that failed, or still waited when the run ended.
    pub const NEVER: u64 = u64::MAX;

    pub(super) fn begun_in(&self, span: Range<u64>) -> &[Call] {
        let first_from = |at| self.calls.partition_point(|call| call.began < at);
        &self.calls[first_from(span.start)..first_from(span.end)]
    }

    /// The latency within which `percent` of the calls that began in `span` were answered. Callers
    /// that hung up do not count.
    pub fn percentile(&self, percent: usize, span: Range<u64>) -> u64 {
        let latency = |call: &Call| match call.fate {
            Fate::AnsweredAt(at) => Some(at - call.began),
            Fate::HungUp => None,
            Fate::Waiting | Fate::Failed | Fate::Wronged => Some(Self::NEVER),
        };
        percentile(percent, self.begun_in(span).iter().filter_map(latency))
    }

    /// When 99% of the calls that began in `span` were over.
    pub(super) fn cleared_at(&self, span: Range<u64>) -> u64 {
        let end = |call: &Call| match call.fate {
            Fate::AnsweredAt(at) => at,
            Fate::Waiting => Self::NEVER,
            Fate::Failed | Fate::HungUp | Fate::Wronged => call.began,
        };
        percentile(99, self.begun_in(span).iter().map(end))
    }

    /// Answers a second during `span`.
    pub fn throughput(&self, span: Range<u64>) -> f64 {
        let is_in_span =
            |call: &&Call| matches!(call.fate, Fate::AnsweredAt(at) if span.contains(&at));
        self.calls.iter().filter(is_in_span).count() as f64 * 1000.0
            / (span.end - span.start) as f64
    }

    /// Over the whole of the measured time.
    pub fn queries_a_call(&self) -> f64 {
        let last = self.samples.last().expect("a run lasts a second or more");
        let calls = self.begun_in(0..self.samples.len() as u64 * 1000).len();
        (last.batches + last.bodies) as f64 / calls as f64
    }

    pub(super) fn wrong_answers(&self) -> usize {
        self.count(Fate::Wronged)
    }

    pub(super) fn hung_callers(&self) -> usize {
        if self.is_drained {
            self.count(Fate::Waiting)
        } else {
            0
        }
    }

    fn count(&self, fate: Fate) -> usize {
        self.calls.iter().filter(|call| call.fate == fate).count()
    }
}

fn percentile(percent: usize, values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<_> = values.collect();
    match values.len() {
        0 => 0,
        count => *values.select_nth_unstable(count * percent / 100).1,
    }
}
