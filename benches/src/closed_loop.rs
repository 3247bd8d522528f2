//! Many tasks, each making one call after another to an instant backend.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::sync::{Semaphore, mpsc};

use crate::backend::Backend;
use crate::contenders::{Contender, Experiment, Loader, Setup, check};
use crate::sampling::interleave;
use crate::threads::Threads;

pub const BATCH_SIZE: usize = 256;

/// Untimed calls that each task makes first, so that tables and queues have grown.
pub const WARM_UP_CALLS: usize = 1;

#[derive(Clone)]
pub struct ClosedLoop {
    pub threads: Threads,
    pub tasks: usize,
    /// Dealt to the tasks in turn. The first `WARM_UP_CALLS` of each are not measured.
    pub ids: Arc<[u64]>,
    /// Reads a running total of the cost to measure.
    pub meter: fn() -> f64,
}

pub struct Run {
    pub cost_per_call: f64,
    pub calls_per_second: f64,
    /// `None` if no batch was sent.
    pub calls_per_batch: Option<f64>,
    pub fallbacks: u64,
}

impl ClosedLoop {
    /// The setup of `contender` that costs least here, by the better of two short runs of each.
    pub fn best_setup<B: Backend + Default>(&self, contender: Contender) -> Result<Setup> {
        let candidates = contender.for_throughput(BATCH_SIZE);
        if let [only] = candidates[..] {
            return Ok(only);
        }
        let warm_up = self.tasks * WARM_UP_CALLS;
        let length = warm_up + (self.ids.len() - warm_up).div_ceil(4);
        let pilot = Self {
            ids: self.ids[..length].into(),
            ..*self
        };
        let twice = NonZeroUsize::new(2).expect("not zero");
        let tried = interleave(candidates, twice, |setup| setup.run::<B, _>(&pilot))?;
        let costs = tried.iter().map(|series| {
            (
                series.of(|run| run.cost_per_call).percentile(0),
                series.entry,
            )
        });
        Ok(costs
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there are candidates")
            .1)
    }

    async fn drive<B: Backend>(self, backend: Arc<B>, loader: impl Loader<B>) -> Result<Run> {
        let loader = Arc::new(loader);
        // Nothing is sent or granted: closing each of these is the signal.
        let (warming_up, mut all_warm) = mpsc::channel::<()>(1);
        let gate = Arc::new(Semaphore::new(0));

        let spawn = |task| {
            let (loader, ids) = (loader.clone(), self.ids.clone());
            let (warming_up, gate) = (warming_up.clone(), gate.clone());
            tokio::spawn(async move {
                let mut ids = ids[task..].iter().step_by(self.tasks);
                for id in ids.by_ref().take(WARM_UP_CALLS) {
                    check::<B>(*id, loader.load(B::key(*id)).await)?;
                }
                drop(warming_up);
                gate.acquire().await.ok();
                for id in ids {
                    check::<B>(*id, loader.load(B::key(*id)).await)?;
                }
                anyhow::Ok(())
            })
        };
        let tasks: Vec<_> = (0..self.tasks).map(spawn).collect();
        drop(warming_up);
        all_warm.recv().await;

        let earlier_batches = backend.tally().batches();
        let (started, earlier_cost) = (Instant::now(), (self.meter)());
        gate.close();
        for task in tasks {
            task.await??;
        }
        let (cost, elapsed) = ((self.meter)() - earlier_cost, started.elapsed());

        let calls = (self.ids.len() - self.tasks * WARM_UP_CALLS) as f64;
        let batches = backend.tally().batches() - earlier_batches;
        Ok(Run {
            cost_per_call: cost / calls,
            calls_per_second: calls / elapsed.as_secs_f64(),
            calls_per_batch: (batches > 0).then(|| calls / batches as f64),
            fallbacks: backend.tally().fallbacks(),
        })
    }
}

impl<B: Backend + Default> Experiment<B> for ClosedLoop {
    type Outcome = Run;

    fn run<L: Loader<B>>(&self, start: impl FnOnce(&Arc<B>) -> L) -> Result<Run> {
        self.threads.runtime()?.block_on(async {
            let backend = Arc::default();
            let loader = start(&backend);
            // As a task, so that waiting for the others wakes no third thread.
            tokio::spawn(self.clone().drive(backend, loader)).await?
        })
    }
}
