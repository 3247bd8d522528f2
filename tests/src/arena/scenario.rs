//! A backend, what is wrong with it, and the load on it.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

/// How long after a fault's end, or a run's start, the promises must hold.
pub const RECOVERY_MS: u64 = 10_000;

/// How calls arrive.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// This many a second, at Poisson times, however many are still waiting.
    Rate(u32),
    /// From this many clients, each of which calls again as soon as it is answered.
    Clients(u32),
    /// This many at the start, and no more.
    Burst(u32),
}

/// What goes wrong for a span of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A batch returns an error, and writes nothing.
    BatchesFail,
    /// A batch that gets its connection in the span does not return. A read holds the connection
    /// until it is dropped. A write is never dropped, so it holds none: no pool would outlast that.
    BatchesHang,
    /// The same, for the first such batch only.
    OneBatchHangs,
    /// Any query that ends in the span returns an error, as when the server restarts. A write has
    /// then been made, unless the error came at once.
    AllFail,
    /// Any query that gets its connection in the span first waits for its end, as behind a lock.
    AllStall,
    /// Any query that gets its connection in the span takes this long, plus its cost by key.
    AllTake(u64),
    /// The same for a read's batches alone, as when their query gets a worse plan.
    BatchesTake(u64),
}

/// The first `count` keys `of_every` so many make any read that holds them take `ms`. Latency is
/// judged on the other keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowKeys {
    pub count: u64,
    pub of_every: u64,
    pub ms: u64,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    /// The number of connections, or `None` for a pool that never runs out.
    pub pool: Option<usize>,
    /// Each scope has a pool of that size to itself.
    pub has_pool_each: bool,
    pub query_ms: u64,
    /// What a batch takes instead of `query_ms`.
    pub batch_ms: u64,
    /// What each key adds to its query.
    pub key_ms: u64,
    /// The sigma of a log-normal factor, of mean 1, on each query's time.
    pub jitter: f64,
    /// The share of keys that have no row. A batch leaves them out, so their bodies must run.
    pub absent: f64,
    /// The share of keys that fail any batch that holds them. A read's body works, and a write's
    /// is refused.
    pub poisoned: f64,
    pub slow_keys: Option<SlowKeys>,
    /// The backend refuses a batch that is larger.
    pub largest_batch: Option<usize>,
    /// An error takes 1 ms, and not the time of a query.
    pub fails_at_once: bool,
    pub lasting_fault: Option<Fault>,
    pub passing_fault: Option<(Fault, Range<u64>)>,
    pub load: Load,
    /// The number of tenants, whose calls may not share a batch.
    pub scopes: u32,
    /// A few scopes make most of the calls.
    pub is_skewed: bool,
    /// The number of functions that read. A call is as likely to be of one function as of another.
    pub readers: usize,
    pub writers: usize,
    /// Reads go to a function with `on_timeout`, which sends one batch of 50 at a time.
    pub sheds: bool,
    /// The number of keys that reads choose among, or `None` for a new key each time.
    pub keys: Option<u64>,
    /// The share of callers that hang up, at a random time within `query_ms`.
    pub impatient: f64,
    /// Every other caller gives up after this long.
    pub give_up_ms: Option<u64>,
    /// The share of callers that try again when they give up, up to `TRIES` times in all.
    pub persistent: f64,
    /// How long the load is measured for.
    pub seconds: u64,
    /// How many of those, at the end, latency is judged by.
    pub settled_seconds: u64,
    pub seed: u64,
}

impl Scenario {
    pub const TRIES: u32 = 3;

    /// One function reads from a healthy backend, whose queries take a fixed time at any size.
    pub fn new(pool: Option<usize>, query_ms: u64, load: Load) -> Self {
        Self {
            pool,
            has_pool_each: false,
            query_ms,
            batch_ms: query_ms,
            key_ms: 0,
            jitter: 0.0,
            absent: 0.0,
            poisoned: 0.0,
            slow_keys: None,
            largest_batch: None,
            fails_at_once: false,
            lasting_fault: None,
            passing_fault: None,
            load,
            scopes: 1,
            is_skewed: false,
            readers: 1,
            writers: 0,
            sheds: false,
            keys: None,
            impatient: 0.0,
            give_up_ms: None,
            persistent: 0.0,
            seconds: 20,
            settled_seconds: 5,
            seed: 7,
        }
    }

    /// Makes the one function a write.
    pub fn writing(mut self) -> Self {
        (self.readers, self.writers) = (0, 1);
        self
    }

    /// Adds a fault that never ends.
    pub fn always(mut self, fault: Fault) -> Self {
        self.lasting_fault = Some(fault);
        self
    }

    /// Adds a fault that begins at 2 s, and makes the run last 15 s or more beyond its end.
    pub fn briefly(self, fault: Fault, lasts_ms: u64) -> Self {
        let span = 2000..2000 + lasts_ms;
        Self {
            seconds: self.seconds.max(span.end.div_ceil(1000) + 15),
            passing_fault: Some((fault, span)),
            ..self
        }
    }

    /// Adds a fault that begins at 2 s and outlasts the run, so that the policy has known better times.
    pub fn later_always(self, fault: Fault) -> Self {
        let passing_fault = Some((fault, 2000..u64::MAX));
        Self {
            passing_fault,
            ..self
        }
    }

    pub fn end(&self) -> u64 {
        self.seconds * 1000
    }

    /// Latency is judged by the calls that begin in this span.
    pub fn settled(&self) -> Range<u64> {
        self.end() - self.settled_seconds * 1000..self.end()
    }

    /// When the passing fault ends.
    pub fn fault_end(&self) -> Option<u64> {
        let end = self.passing_fault.as_ref().map(|(_, span)| span.end);
        end.filter(|end| *end < self.end())
    }

    pub(super) fn faults_at(&self, now: u64) -> impl Iterator<Item = Fault> {
        let passing = self.passing_fault.iter();
        let passing =
            passing.filter_map(move |(fault, span)| span.contains(&now).then_some(*fault));
        passing.chain(self.lasting_fault)
    }

    pub(super) fn ever_has(&self, fault: Fault) -> bool {
        self.lasting_fault == Some(fault)
            || matches!(self.passing_fault, Some((passing, _)) if passing == fault)
    }

    /// Whether batches meet some lasting trouble that direct calls do not.
    pub(super) fn is_troubled(&self) -> bool {
        self.lasting_fault.is_some()
            || self.slow_keys.is_some()
            || self.largest_batch.is_some()
            || self.batch_ms > self.query_ms
            || self.absent + self.poisoned > 0.0
    }
}

/// The load, and each field that differs from `Scenario::new`'s.
impl Display for Scenario {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} query_ms={}", self.load, self.query_ms)?;
        let plain = Self::new(None, self.query_ms, self.load);
        macro_rules! write_unusual {
            ($($field:ident)* ; $($option:ident)*) => {
                $(if let Some(value) = &self.$option {
                    write!(f, " {}={value:?}", stringify!($option))?;
                })*
                $(if self.$field != plain.$field {
                    write!(f, " {}={}", stringify!($field), self.$field)?;
                })*
            };
        }
        write_unusual!(
            has_pool_each scopes is_skewed readers writers sheds batch_ms key_ms jitter absent
            poisoned fails_at_once impatient persistent;
            pool keys slow_keys largest_batch lasting_fault passing_fault give_up_ms
        );
        Ok(())
    }
}
