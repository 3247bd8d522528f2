//! The scripted backend with numbers for keys and values, and the logs and spans of the current test.

// Several test binaries share this module, and none uses all of it.
#![allow(dead_code)]

pub mod tracing;

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use collapse_tests::backend::ms;
use collapse_tests::backend::{Act, Script};
use futures::future::join_all;
use futures::poll;
use tokio::time::Instant;

/// Declares `async fn $function(&Backend, u32) -> Answer`, collapsed with these options.
macro_rules! collapsed {
    ($function:ident, $($options:tt)*) => {
        collapse_tests::collapsed!(
            fn $function(backend: &Backend, u32) -> crate::support::Answer = one,
            batch = Backend::many, scope = global, $($options)*
        );
    };
}
pub(crate) use collapsed;

pub type Answer = Result<u32, String>;

/// How long each call of the backend takes.
pub const LATENCY: Duration = ms(LATENCY_MS);
const LATENCY_MS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Hang,
    Error,
    Panic,
    NoRows,
    DoubleRows,
    /// The body fails as well as the batch.
    Outage,
}

impl Fault {
    /// Those that leave the body working.
    pub const OF_BATCH: [Self; 5] = [
        Self::Hang,
        Self::Error,
        Self::Panic,
        Self::NoRows,
        Self::DoubleRows,
    ];
}

/// A key's value is ten times the key, plus the number of writes made before the read began.
pub struct Backend {
    fault: Mutex<Option<Fault>>,
    writes: AtomicU32,
    batches: Script<Vec<u32>>,
    bodies: Script<u32>,
}

impl Backend {
    pub fn new() -> Self {
        tracing::install();
        Self {
            fault: Mutex::default(),
            writes: AtomicU32::new(0),
            batches: Script::new(vec![Act::Succeed(LATENCY_MS)]),
            bodies: Script::new(vec![Act::Succeed(LATENCY_MS)]),
        }
    }

    pub fn with(fault: Fault) -> Self {
        let backend = Self::new();
        backend.set_fault(Some(fault));
        backend
    }

    pub fn set_fault(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
        let (succeed, fail) = (Act::Succeed(LATENCY_MS), Act::Fail(LATENCY_MS));
        let (batch, body) = match fault {
            None | Some(Fault::NoRows | Fault::DoubleRows) => (succeed, succeed),
            Some(Fault::Hang) => (Act::Hang, succeed),
            Some(Fault::Error) => (fail, succeed),
            Some(Fault::Panic) => (Act::Panic(LATENCY_MS), succeed),
            Some(Fault::Outage) => (fail, fail),
        };
        self.batches.switch_to(batch);
        self.bodies.switch_to(body);
    }

    pub fn write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    /// The batches sent since this was last asked.
    pub fn batches(&self) -> Vec<Vec<u32>> {
        self.batches.take()
    }

    pub fn batch_sizes(&self) -> Vec<usize> {
        let mut sizes: Vec<_> = self.batches().iter().map(Vec::len).collect();
        sizes.sort_by(|a, b| b.cmp(a));
        sizes
    }

    /// The keys that the body has run for since this was last asked, in order of key.
    pub fn bodies(&self) -> Vec<u32> {
        let mut bodies = self.bodies.take();
        bodies.sort();
        bodies
    }

    pub async fn one(&self, id: u32) -> Answer {
        let query = self.bodies.begin(id);
        query.perform(self.value(id), "still down".to_owned()).await
    }

    pub async fn many(&self, ids: &[u32]) -> Result<Vec<(u32, u32)>, String> {
        let rows: Vec<_> = ids.iter().map(|id| (*id, self.value(*id))).collect();
        let copies = match *self.fault.lock().unwrap() {
            Some(Fault::NoRows) => 0,
            Some(Fault::DoubleRows) => 2,
            _ => 1,
        };
        let query = self.batches.begin(ids.to_vec());
        query
            .perform(rows.repeat(copies), "connection reset".to_owned())
            .await
    }

    fn value(&self, id: u32) -> u32 {
        id * 10 + self.writes.load(Relaxed)
    }
}

/// Calls for all `ids` at once, checks the answers, and gives the time taken.
pub async fn ask<F: Future<Output = Answer>>(
    ids: impl IntoIterator<Item = u32>,
    call: impl Fn(u32) -> F,
) -> Duration {
    let (start, call) = (Instant::now(), &call);
    let check = |id| async move { assert_eq!(call(id).await, Ok(id * 10)) };
    join_all(ids.into_iter().map(check)).await;
    start.elapsed()
}

/// Makes four calls, and drops the first `dropped` of them, each while it runs their batch.
pub async fn drop_runners<F: Future<Output = Answer>>(dropped: usize, call: impl Fn(u32) -> F) {
    let mut calls: Vec<_> = (1..=4).map(|id| Box::pin(call(id))).collect();
    for call in &mut calls {
        assert!(poll!(call).is_pending());
    }
    for mut runner in calls.drain(..dropped) {
        assert!(poll!(&mut runner).is_pending());
        assert!(poll!(&mut runner).is_pending());
    }
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}
