//! Repeating runs, and summarising them.

use std::num::NonZeroUsize;

use anyhow::Result;

/// Runs every entry once per repetition, so that a noisy moment falls on all of them alike.
pub fn interleave<E, R>(
    entries: impl IntoIterator<Item = E>,
    repetitions: NonZeroUsize,
    mut run: impl FnMut(&E) -> Result<R>,
) -> Result<Vec<Series<E, R>>> {
    let no_runs_yet = |entry| Series {
        entry,
        runs: Vec::new(),
    };
    let mut all: Vec<_> = entries.into_iter().map(no_runs_yet).collect();
    for repetition in 0..repetitions.get() {
        // Every other round goes backwards, so that nobody always inherits the same heap and caches.
        let mut round: Vec<_> = all.iter_mut().collect();
        if repetition % 2 == 1 {
            round.reverse();
        }
        for series in round {
            series.runs.push(run(&series.entry)?);
        }
    }
    Ok(all)
}

/// The runs of one entry, in order of repetition.
pub struct Series<E, R> {
    pub entry: E,
    pub runs: Vec<R>,
}

impl<E, R> Series<E, R> {
    pub fn of(&self, quantity: impl Fn(&R) -> f64) -> Samples {
        self.runs.iter().map(quantity).collect()
    }

    /// Each ratio is between runs of one repetition, which met the same noise.
    pub fn over(&self, other: &Self, quantity: impl Fn(&R) -> f64) -> Samples {
        let pairs = self.runs.iter().zip(&other.runs);
        pairs.map(|(a, b)| quantity(a) / quantity(b)).collect()
    }

    /// Differences, paired as [`over`](Self::over) pairs ratios.
    pub fn minus(&self, other: &Self, quantity: impl Fn(&R) -> f64) -> Samples {
        let pairs = self.runs.iter().zip(&other.runs);
        pairs.map(|(a, b)| quantity(a) - quantity(b)).collect()
    }
}

/// At least one value, sorted.
pub struct Samples(Vec<f64>);

impl Samples {
    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).saturating_sub(1)]
    }

    /// The least, the median and the most.
    pub fn summary(&self) -> [f64; 3] {
        [self.percentile(0), self.median(), self.percentile(100)]
    }

    pub fn median(&self) -> f64 {
        let count = self.0.len();
        (self.0[(count - 1) / 2] + self.0[count / 2]) / 2.0
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}
