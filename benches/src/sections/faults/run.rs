//! What became of one contender's calls. Times are seconds since the load began.

use std::ops::Range;

use collapse_benches::contenders::Contender;
use collapse_benches::sampling::Samples;

pub struct Call {
    pub due: f64,
    /// Infinite if it still waited when the run was cut off.
    pub ended: f64,
    pub is_answered: bool,
}

pub struct Run {
    pub contender: Contender,
    pub calls: Vec<Call>,
    pub queries: u64,
}

impl Run {
    fn due_in(&self, span: Range<f64>) -> impl Iterator<Item = &Call> {
        self.calls
            .iter()
            .filter(move |call| span.contains(&call.due))
    }

    /// How long the calls that were due in `span` took to end, with an answer or an error.
    pub fn p99_ms(&self, span: Range<f64>) -> f64 {
        let latencies = self.due_in(span).map(|call| (call.ended - call.due) * 1e3);
        Samples::from_iter(latencies).percentile(99)
    }

    pub fn answers_per_second(&self, span: Range<f64>) -> f64 {
        let counts = |call: &&Call| call.is_answered && span.contains(&call.ended);
        self.calls.iter().filter(counts).count() as f64 / (span.end - span.start)
    }

    /// The calls that were due in `span` and got no answer.
    pub fn unanswered(&self, span: Range<f64>) -> usize {
        self.due_in(span).filter(|call| !call.is_answered).count()
    }

    /// After how many seconds of `span` every call is answered, and each second's p99 is at most
    /// `normal_ms`.
    pub fn normal_after(&self, span: Range<f64>, normal_ms: f64) -> Option<usize> {
        let is_normal =
            |it: Range<f64>| self.unanswered(it.clone()) == 0 && self.p99_ms(it) <= normal_ms;
        let normal: Vec<_> = seconds(span).map(is_normal).collect();
        let after = normal.iter().rposition(|is| !is).map_or(0, |last| last + 1);
        (after < normal.len()).then_some(after)
    }
}

/// Each whole second of `span`, from its start.
pub fn seconds(span: Range<f64>) -> impl Iterator<Item = Range<f64>> {
    let starts = (0..(span.end - span.start) as u32).map(move |nth| span.start + f64::from(nth));
    starts.map(|start| start..start + 1.0)
}
