//! What became of each call of a run, and the figures drawn from that.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    /// Also the fate of a caller that panicked.
    Waiting,
    AnsweredAt(u64),
    /// It got the backend's error, or was shed.
    Failed,
    HungUp,
    GaveUpAt(u64),
    /// It got an answer that was stale, not its own, or untrue of its write.
    Wronged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Call {
    pub began: u64,
    pub fate: Fate,
    /// Its latency is not judged: it read a slow key, or was in a write batch that was slow or hung.
    pub is_exempt: bool,
}

/// Totals at the end of one second.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub batches: u64,
    pub bodies: u64,
    /// Callers that have no answer yet.
    pub waiting: usize,
    /// The first function's line in `stats`, which counts every run in the process.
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
    pub(super) written_twice: usize,
}

impl Record {
    /// The latency of a call that failed, gave up, or still waited when the run ended.
    pub const NEVER: u64 = u64::MAX;

    pub(super) fn begun_in(&self, span: Range<u64>) -> &[Call] {
        let first_from = |at| self.calls.partition_point(|call| call.began < at);
        &self.calls[first_from(span.start)..first_from(span.end)]
    }

    /// The calls that began in `span`, but for those that are exempt or hung up.
    pub(super) fn judged_in(&self, span: Range<u64>) -> impl Iterator<Item = &Call> {
        let calls = self.begun_in(span).iter();
        calls.filter(|call| !call.is_exempt && call.fate != Fate::HungUp)
    }

    /// The latency within which `percent` of the calls that began in `span` were answered.
    pub fn percentile(&self, percent: usize, span: Range<u64>) -> u64 {
        let latency = |call: &Call| match call.fate {
            Fate::AnsweredAt(at) => at - call.began,
            _ => Self::NEVER,
        };
        percentile(percent, self.judged_in(span).map(latency))
    }

    /// The p99 of how long callers waited, moved by this many standard `errors` of its rank. A
    /// caller that gave up counts for as long as it waited, since no more is known.
    ///
    /// Under jitter the callers of one batch share their luck, so the size of the sample is the
    /// number of queries.
    pub(super) fn p99_wait(&self, span: Range<u64>, errors: f64, has_jitter: bool) -> u64 {
        let wait = |call: &Call| match call.fate {
            Fate::AnsweredAt(at) | Fate::GaveUpAt(at) => at - call.began,
            _ => Self::NEVER,
        };
        let mut waits: Vec<_> = self.judged_in(span.clone()).map(wait).collect();
        let Some(last) = waits.len().checked_sub(1) else {
            return 0;
        };
        let size = match has_jitter {
            true => self.queries(span).clamp(1, waits.len() as u64),
            false => waits.len() as u64,
        };
        let share = 0.99 + errors * (0.99 * 0.01 / size as f64).sqrt();
        let rank = (waits.len() as f64 * share) as usize;
        *waits.select_nth_unstable(rank.min(last)).1
    }

    /// When 99% of the calls that began in `span` were over.
    pub(super) fn cleared_at(&self, span: Range<u64>) -> u64 {
        let end = |call: &Call| match call.fate {
            Fate::AnsweredAt(at) | Fate::GaveUpAt(at) => at,
            Fate::Waiting => Self::NEVER,
            Fate::Failed | Fate::HungUp | Fate::Wronged => call.began,
        };
        percentile(99, self.judged_in(span).map(end))
    }

    /// Calls a second that began in `span` and were owed an answer.
    pub(super) fn demand(&self, span: Range<u64>) -> f64 {
        self.judged_in(span.clone()).count() as f64 * 1000.0 / (span.end - span.start) as f64
    }

    /// The queries that got a connection in `span`, which is of whole seconds.
    pub(super) fn queries(&self, span: Range<u64>) -> u64 {
        let until = |at: u64| {
            let last = self.samples[..at as usize / 1000].last();
            last.map_or(0, |sample| sample.batches + sample.bodies)
        };
        until(span.end) - until(span.start)
    }

    /// The share of the calls that began in `span` whose latency is not judged.
    pub fn exempt_share(&self, span: Range<u64>) -> f64 {
        let calls = self.begun_in(span);
        calls.iter().filter(|call| call.is_exempt).count() as f64 / calls.len().max(1) as f64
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
        let all = 0..self.samples.len() as u64 * 1000;
        self.queries(all.clone()) as f64 / self.begun_in(all).len() as f64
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
