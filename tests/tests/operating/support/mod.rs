//! A backend that records its calls, and the logs and spans of the current test.

// Two test binaries share this module, and neither uses all of it.
#![allow(dead_code)]

pub mod tracing;

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use futures::poll;
use tokio::time::{Instant, sleep};

/// Declares `async fn $function(&Backend, u32) -> Answer`, collapsed with these options.
macro_rules! collapsed {
    ($function:ident, $($options:tt)*) => {
        #[collapse_runtime::request_collapser(
            batch = Backend::many, context(backend), scope = global, $($options)*
        )]
        async fn $function(backend: &Backend, id: u32) -> crate::support::Answer {
            backend.one(id).await
        }
    };
}
pub(crate) use collapsed;

pub type Answer = Result<u32, String>;

/// How long each call of the backend takes.
pub const LATENCY: Duration = ms(10);

pub const fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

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
    batches: Mutex<Vec<Vec<u32>>>,
    bodies: Mutex<Vec<u32>>,
}

impl Backend {
    pub fn new() -> Self {
        tracing::install();
        Self {
            fault: Mutex::default(),
            writes: AtomicU32::new(0),
            batches: Mutex::default(),
            bodies: Mutex::default(),
        }
    }

    pub fn with(fault: Fault) -> Self {
        let backend = Self::new();
        backend.set_fault(Some(fault));
        backend
    }

    pub fn set_fault(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
    }

    pub fn write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    /// The batches sent since this was last asked.
    pub fn batches(&self) -> Vec<Vec<u32>> {
        std::mem::take(&mut self.batches.lock().unwrap())
    }

    pub fn batch_sizes(&self) -> Vec<usize> {
        let mut sizes: Vec<_> = self.batches().iter().map(Vec::len).collect();
        sizes.sort_by(|a, b| b.cmp(a));
        sizes
    }

    /// The keys that the body has run for since this was last asked, in order of key.
    pub fn bodies(&self) -> Vec<u32> {
        let mut bodies = std::mem::take(&mut *self.bodies.lock().unwrap());
        bodies.sort();
        bodies
    }

    pub async fn one(&self, id: u32) -> Answer {
        self.bodies.lock().unwrap().push(id);
        let value = self.value(id);
        sleep(LATENCY).await;
        match self.fault() {
            Some(Fault::Outage) => Err("still down".to_owned()),
            _ => Ok(value),
        }
    }

    pub async fn many(&self, ids: &[u32]) -> Result<Vec<(u32, u32)>, String> {
        self.batches.lock().unwrap().push(ids.to_vec());
        let rows: Vec<_> = ids.iter().map(|id| (*id, self.value(*id))).collect();
        sleep(LATENCY).await;
        match self.fault() {
            None => Ok(rows),
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Error | Fault::Outage) => Err("connection reset".to_owned()),
            Some(Fault::Panic) => panic!("a bug"),
            Some(Fault::NoRows) => Ok(Vec::new()),
            Some(Fault::DoubleRows) => Ok(rows.repeat(2)),
        }
    }

    fn fault(&self) -> Option<Fault> {
        *self.fault.lock().unwrap()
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
