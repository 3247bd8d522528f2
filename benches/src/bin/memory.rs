//! The memory section. A binary of its own, because an allocator that counts would slow timed runs.

use std::alloc::System;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use collapse_benches::backend::{Backend, Numbers, Pooled};
use collapse_benches::closed_loop::{BATCH_SIZE, ClosedLoop};
use collapse_benches::contenders::{Contender, Experiment, Loader, check, find};
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets, figure};
use collapse_benches::sampling::{Samples, Series, interleave};
use collapse_benches::threads::Threads;
use collapse_runtime::request_collapser;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::sync::Semaphore;
use tokio::time::sleep;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TASKS: usize = 1024;
const CALLS_PER_TASK: usize = 64;

/// Longer than any contender gathers, and shorter than the attribute's `max_wait_ms`.
const SETTLING_TIME: Duration = Duration::from_millis(30);

/// Counts allocations, heap per waiting caller and the size of futures.
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    options: Options,
}

struct Run {
    allocations: f64,
    waiter: Waiter,
    fallbacks: u64,
}

fn main() -> Result<()> {
    let Cli { options } = Cli::parse();
    report::heading("Memory: 1,024 tasks");
    let load = ClosedLoop {
        threads: Threads::TwoWorkers,
        tasks: TASKS,
        ids: (0..(TASKS * CALLS_PER_TASK) as u64).collect(),
        meter: || {
            let stats = ALLOCATOR.stats();
            (stats.allocations + stats.reallocations) as f64
        },
    };
    let setups = options
        .contenders()
        .map(|contender| load.best_setup::<Numbers>(contender));
    let all = interleave(
        setups.collect::<Result<Vec<_>>>()?,
        options.repetitions,
        |setup| {
            let calls = setup.run::<Numbers, _>(&load)?;
            let waiter = setup.run(&Waiting)?;
            Ok(Run {
                allocations: calls.cost_per_call,
                fallbacks: calls.fallbacks + waiter.fallbacks,
                waiter,
            })
        },
    )?;

    let allocations = |series: &Series<_, Run>| series.of(|run| run.allocations);
    let heap = |series: &Series<_, Run>| series.of(|run| run.waiter.heap_bytes);
    report::table(
        [
            "",
            "Setting",
            "Allocations per call",
            "Heap bytes per waiter",
            "Bytes in the future",
        ],
        all.iter().map(|series| {
            [
                series.entry.contender.to_string(),
                series.entry.gather.to_string(),
                allocations(series).to_string(),
                figure(heap(series).median()),
                series.runs[0].waiter.future_bytes.to_string(),
            ]
        }),
    );
    report::fallbacks(&all, |run| run.fallbacks);

    if let Some(ours) = find(&all, Contender::Attribute) {
        let mut targets = Targets::default();
        targets.at_most(
            0.06,
            format_args!("Allocations per call, batches of {BATCH_SIZE}"),
            &allocations(ours),
        );
        targets.at_most(64.0, "Heap bytes per waiting caller", &heap(ours));
        targets.at_most(
            160.0,
            "Bytes added to the future of an empty body",
            &added_bytes::<0>(),
        );
        targets.at_most(
            160.0,
            "Bytes added to the future of a 4 KiB body",
            &added_bytes::<4096>(),
        );
        targets.print();
    }
    Ok(())
}

/// Weighs the heap before and while every task waits for a backend with no connection to give.
struct Waiting;

struct Waiter {
    heap_bytes: f64,
    future_bytes: usize,
    fallbacks: u64,
}

impl Experiment<Pooled> for Waiting {
    type Outcome = Waiter;

    fn run<L: Loader<Pooled>>(&self, start: impl FnOnce(&Arc<Pooled>) -> L) -> Result<Waiter> {
        Threads::One.runtime()?.block_on(async {
            let backend = Arc::new(Pooled::new(0));
            let loader = Arc::new(start(&backend));
            // The tasks, and so the room for their futures, are allocated before the first weighing.
            let gate = Arc::new(Semaphore::new(0));
            let spawn = |id| {
                let (loader, gate) = (loader.clone(), gate.clone());
                tokio::spawn(async move {
                    gate.acquire().await.ok();
                    check::<Pooled>(id, loader.load(id).await)
                })
            };
            let tasks: Vec<_> = (0..TASKS as u64).map(spawn).collect();
            sleep(SETTLING_TIME).await;

            let before = live_bytes();
            gate.close();
            sleep(SETTLING_TIME).await;
            let heap_bytes = (live_bytes() - before) / TASKS as f64;

            backend.connections.add_permits(TASKS);
            for task in tasks {
                task.await??;
            }
            Ok(Waiter {
                heap_bytes,
                future_bytes: size_of_val(&loader.load(0)),
                fallbacks: backend.tally().fallbacks(),
            })
        })
    }
}

fn live_bytes() -> f64 {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as f64 - stats.bytes_deallocated as f64
}

/// What the attribute adds to a method that holds `N` bytes across an await.
fn added_bytes<const N: usize>() -> Samples {
    let twins = Twins::<N>(Numbers::default());
    let added = size_of_val(&twins.collapsed(0)) as f64 - size_of_val(&twins.plain(0)) as f64;
    Samples::from_iter([added])
}

struct Twins<const N: usize>(Numbers);

impl<const N: usize> Twins<N> {
    async fn plain(&self, key: u64) -> Option<u64> {
        let held = [0_u8; N];
        std::future::ready(()).await;
        black_box(&held);
        Some(key)
    }

    #[request_collapser(batch = "many")]
    async fn collapsed(&self, key: u64) -> Option<u64> {
        let held = [0_u8; N];
        std::future::ready(()).await;
        black_box(&held);
        Some(key)
    }

    async fn many(&self, keys: &[u64]) -> HashMap<u64, u64> {
        self.0.many(keys).await
    }
}
