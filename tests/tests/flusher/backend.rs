//! A handler that records what it is given, and misbehaves on request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::flusher::Builder;
use collapse_runtime::{Batch, Flusher, Trigger};
use tokio::runtime::{self, Runtime};
use tokio::time::{Instant, sleep};

/// Its output is the batch.
pub type Numbers = Flusher<u32, Vec<u32>, String>;

pub const HOUR: Duration = Duration::from_secs(3600);

/// A batch that holds one of these items always fails, panics, or never returns.
pub const FAILS: u32 = 9001;
pub const PANICS: u32 = 9002;
pub const HANGS: u32 = 9003;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Settings under which only size, flush and shutdown send a batch.
pub fn batches_of(size: usize) -> Builder<u32, Vec<u32>, String> {
    Numbers::builder().max_batch_size(size).window(HOUR)
}

pub async fn push_all(flusher: &Numbers, items: impl IntoIterator<Item = u32>) {
    for item in items {
        flusher.push(item).await.unwrap();
    }
}

pub fn paused_runtime() -> Runtime {
    let mut builder = runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

/// Lets every other task run until it waits. The paused clock moves only then.
pub async fn settle() {
    sleep(ms(1)).await;
}

#[derive(Clone)]
pub struct Call {
    pub at_ms: u64,
    pub lane: usize,
    pub trigger: Trigger,
    pub items: Vec<u32>,
}

#[derive(Clone)]
pub struct Backend {
    started: Instant,
    latency: Duration,
    /// How many calls fail before any succeeds.
    outage: usize,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Backend {
    pub fn instant() -> Self {
        Self::taking(Duration::ZERO)
    }

    pub fn taking(latency: Duration) -> Self {
        Self {
            started: Instant::now(),
            latency,
            outage: 0,
            calls: Arc::default(),
        }
    }

    pub fn failing_first(outage: usize) -> Self {
        Self {
            outage,
            ..Self::instant()
        }
    }

    pub fn behind(&self, builder: Builder<u32, Vec<u32>, String>) -> Numbers {
        let backend = self.clone();
        builder.build(|batch| backend.handle(batch)).unwrap()
    }

    async fn handle(self, batch: Batch<u32>) -> Result<Vec<u32>, String> {
        let call = Call {
            at_ms: self.now_ms(),
            lane: batch.lane(),
            trigger: batch.trigger(),
            items: batch.to_vec(),
        };
        let earlier = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(call);
            calls.len() - 1
        };
        if !self.latency.is_zero() {
            sleep(self.latency).await;
        }
        if batch.contains(&HANGS) {
            std::future::pending::<()>().await;
        }
        assert!(!batch.contains(&PANICS), "handler bug");
        if earlier < self.outage || batch.contains(&FAILS) {
            return Err("disk full".into());
        }
        Ok(batch.into_vec())
    }

    pub fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub fn batches(&self) -> Vec<Vec<u32>> {
        self.calls().into_iter().map(|call| call.items).collect()
    }

    pub fn timeline(&self) -> Vec<(u64, Trigger, Vec<u32>)> {
        let calls = self.calls().into_iter();
        calls
            .map(|call| (call.at_ms, call.trigger, call.items))
            .collect()
    }

    /// Every item seen, in ascending order.
    pub fn sorted_items(&self) -> Vec<u32> {
        let mut items = self.batches().concat();
        items.sort_unstable();
        items
    }
}

/// Where `on_failure` puts each failed batch, with its cause.
#[derive(Clone, Default)]
pub struct DeadLetters(Arc<Mutex<Vec<DeadLetter>>>);

type DeadLetter = (Vec<u32>, String);

impl DeadLetters {
    pub fn attach(
        &self,
        builder: Builder<u32, Vec<u32>, String>,
    ) -> Builder<u32, Vec<u32>, String> {
        let letters = Arc::clone(&self.0);
        builder.on_failure(|items, failure| async move {
            letters.lock().unwrap().push((items, failure.to_string()));
        })
    }

    pub fn all(&self) -> Vec<DeadLetter> {
        self.0.lock().unwrap().clone()
    }
}
