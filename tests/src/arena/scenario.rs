//! A backend, what is wrong with it, and the load on it.

use std::ops::Range;

/// How calls arrive.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// This many a second, at Poisson times, however many are still waiting.
    Rate(u32),
    /// From this many clients, each of which calls again as soon as it is answered.
    Clients(u32),
}

/// What goes wrong for a span of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A batch that ends in the span returns an error.
    BatchesFail,
    /// A batch that gets its connection in the span holds it until the batch is dropped.
    BatchesHang,
    /// Any query that ends in the span returns an error, as when the server restarts.
    AllFail,
    /// Any query that gets its connection in the span first waits for its end, as behind a lock.
    AllStall,
    /// Any query that gets its connection in the span takes this long, plus its cost by key.
    AllTake(u64),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    /// The number of connections, or `None` for a pool that never runs out.
    pub pool: Option<usize>,
    pub query_ms: u64,
    /// What a batch takes instead of `query_ms`.
    pub batch_ms: u64,
    /// What each key adds to its query.
    pub key_ms: u64,
    /// The sigma of a log-normal factor, of mean 1, on each query's time.
    pub jitter: f64,
    /// The share of keys that have no row. A batch leaves them out, so their bodies must run.
    pub absent: f64,
    /// The share of keys that fail any batch that holds them, though their bodies work.
    pub poisoned: f64,
    pub fault: Option<(Fault, Range<u64>)>,
    pub load: Load,
    /// The number of keys that calls choose among, or `None` for a new key each time.
    pub keys: Option<u64>,
    /// The share of callers that hang up, at a random time within `query_ms`.
    pub impatient: f64,
    /// How long the load is measured for.
    pub seconds: u64,
    pub seed: u64,
}

impl Scenario {
    /// A healthy backend whose queries take a fixed time, whatever their size.
    pub fn new(pool: Option<usize>, query_ms: u64, load: Load) -> Self {
        Self {
            pool,
            query_ms,
            batch_ms: query_ms,
            key_ms: 0,
            jitter: 0.0,
            absent: 0.0,
            poisoned: 0.0,
            fault: None,
            load,
            keys: None,
            impatient: 0.0,
            seconds: 20,
            seed: 7,
        }
    }

    /// Adds a fault that never ends.
    pub fn always(self, fault: Fault) -> Self {
        let fault = Some((fault, 0..u64::MAX));
        Self { fault, ..self }
    }

    /// Adds a fault that begins at 2 s, and makes the run last 15 s or more beyond its end.
    pub fn briefly(self, fault: Fault, lasts_ms: u64) -> Self {
        let span = 2000..2000 + lasts_ms;
        Self {
            seconds: self.seconds.max(span.end.div_ceil(1000) + 15),
            fault: Some((fault, span)),
            ..self
        }
    }

    pub fn end(&self) -> u64 {
        self.seconds * 1000
    }

    /// Latency is judged by the calls that begin in the last 5 s, when the run has settled.
    pub fn settled(&self) -> Range<u64> {
        self.end() - 5000..self.end()
    }

    /// When the fault ends, if it does.
    pub fn fault_end(&self) -> Option<u64> {
        let (_, span) = self.fault.as_ref()?;
        (span.end < self.end()).then_some(span.end)
    }

    pub(super) fn fault_at(&self, now: u64) -> Option<Fault> {
        let (fault, span) = self.fault.as_ref()?;
        span.contains(&now).then_some(*fault)
    }
}
