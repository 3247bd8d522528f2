//! How long the backend takes.

use std::time::{Duration, Instant};

use super::tuning::{CHANCE, HARMLESS_QUEUE, LEAST_UNIT, SMOOTHING};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Times {
    /// What a query takes when it need not queue.
    quickest: Option<Duration>,
    best_batch: Option<BestBatch>,
    /// By how much bodies have been overtaken. A queue keeps its order, so this is all chance.
    spread: Duration,
    /// What bodies have been taking, with any queue.
    body: Option<Duration>,
    /// What batches have been taking.
    batch: Option<Duration>,
    /// When the youngest query to have been answered began.
    youngest_answered: Option<Instant>,
}

/// The records of all batches so far. Only the least times show what a batch costs, since a queue adds to any.
#[derive(Clone, Copy, Debug)]
struct BestBatch {
    time: Duration,
    time_per_key: Duration,
}

impl BestBatch {
    fn of(earlier: Option<Self>, keys: usize, time: Duration) -> Self {
        let time_per_key = time / keys as u32;
        match earlier {
            None => Self { time, time_per_key },
            Some(best) => Self {
                time: best.time.min(time),
                time_per_key: best.time_per_key.min(time_per_key),
            },
        }
    }
}

impl Times {
    pub(super) fn body(&self, max_wait: Duration) -> Duration {
        // A hung batch delays bodies, and must not earn more patience by that.
        let most = slowest_quick(self.quickest.unwrap_or_default(), max_wait) + self.spread;
        self.body.unwrap_or_default().min(most)
    }

    pub(super) fn batch(&self) -> Duration {
        self.batch.unwrap_or_default()
    }

    /// Whether a reply shows that the backend has no standing queue.
    pub(super) fn is_quick(&self, took: Duration, max_wait: Duration) -> bool {
        self.quickest
            .is_none_or(|quickest| took <= slowest_quick(quickest, max_wait) + self.spread)
    }

    /// An error that came this soon may not have reached the backend, and so says nothing of it.
    pub(super) fn is_instant(&self, took: Duration) -> bool {
        self.quickest.is_none_or(|quickest| took < quickest)
    }

    /// How long a query may take before anything is concluded from its silence.
    pub(super) fn round(&self, max_wait: Duration) -> Duration {
        max_wait.max((self.quickest.unwrap_or_default() + self.spread) * CHANCE)
    }

    /// How long a body keeps its slot. It must outlast the backend's queue, or lapses would let in more
    /// bodies the longer that gets.
    pub(super) fn lease(&self, max_wait: Duration) -> Duration {
        self.round(max_wait)
            .max(self.body.unwrap_or_default() * CHANCE)
    }

    pub(super) fn note_body(&mut self, began: Instant, took: Duration, max_wait: Duration) {
        let overtaken_by = self.overtaken_by(began);
        self.note_reply(began, took);
        // One slow key must not pass for a slow backend.
        let usual = self.body.or(self.quickest).unwrap_or(took);
        let took = took.min(slowest_quick(usual, max_wait));
        self.body = Some(smoothed(self.body, took));
        self.spread = smoothed(Some(self.spread), overtaken_by.min(took));
    }

    pub(super) fn note_batch(&mut self, keys: usize, began: Instant, took: Duration) {
        self.note_reply(began, took);
        self.batch = Some(smoothed(self.batch, took));
        self.best_batch = Some(BestBatch::of(self.best_batch, keys, took));
        // Bodies may last have run during a fault. They would take no longer than a batch does.
        if self.body.is_some_and(|body| took < body) {
            self.body = Some(smoothed(self.body, took));
        }
    }

    /// How much later than a query the youngest one began that has been answered before it.
    fn overtaken_by(&self, began: Instant) -> Duration {
        let later = self.youngest_answered.map(|youngest| youngest - began);
        later.unwrap_or_default()
    }

    fn note_reply(&mut self, began: Instant, took: Duration) {
        // A single reply from a cache halves it at most.
        let lowered = |quickest: Duration| took.clamp(quickest / CHANCE, quickest);
        self.quickest = Some(self.quickest.map_or(took, lowered));
        self.youngest_answered = self.youngest_answered.max(Some(began));
    }

    /// The backend has become slower for good.
    pub(super) fn expect_slower(&mut self, took: Duration, max_wait: Duration) {
        let slower = |quickest: Duration| took.min(slowest_quick(quickest, max_wait));
        self.quickest = self.quickest.map(slower);
    }

    /// How many bodies' time a batch has taken beyond the first, leaving out any wait in a queue.
    pub(super) fn excess(
        &self,
        keys: usize,
        began: Instant,
        took: Duration,
        max_wait: Duration,
    ) -> f64 {
        let (Some(body), Some(quickest)) = (self.body, self.quickest) else {
            return 0.0;
        };
        let in_bodies = |time: Duration, body: Duration| {
            time.div_duration_f64(body.max(max_wait.mul_f64(LEAST_UNIT)))
        };
        // In a queue it would have been ahead of the queries that began later, and yet were answered.
        let overtaken = in_bodies(self.overtaken_by(began), body);
        // That does not show where slow batches hold every connection. What a batch costs at best does.
        let best = BestBatch::of(self.best_batch, keys, took);
        let at_best = best.time.max(best.time_per_key * keys as u32);
        let at_best = in_bodies(at_best, quickest + self.spread);
        overtaken.max(at_best).floor().max(1.0) - 1.0
    }
}

fn slowest_quick(usual: Duration, max_wait: Duration) -> Duration {
    usual * CHANCE + max_wait.mul_f64(HARMLESS_QUEUE)
}

fn smoothed(average: Option<Duration>, took: Duration) -> Duration {
    let moved = |average: Duration| average.mul_f64(1.0 - SMOOTHING) + took.mul_f64(SMOOTHING);
    average.map_or(took, moved)
}
