//! CPU per write, with a store that only adds integers up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use collapse_benches::options::Options;
use collapse_benches::report::{self, figure};
use collapse_benches::sampling::{Series, interleave};
use collapse_benches::threads::Threads;
use cpu_time::ProcessTime;
use tokio::task::JoinSet;

use super::contenders::{Counted, Store, Way, Writer};

const TASKS: u64 = 1024;
const WRITES_PER_TASK: u64 = 250;
const WRITES: u64 = TASKS * WRITES_PER_TASK;

/// An item is its own id.
struct Sum(Arc<AtomicU64>);

impl Store for Sum {
    type Item = u64;
    type Id = u64;
    type Connection = ();

    async fn connect(&self) -> sqlx::Result<()> {
        Ok(())
    }

    async fn one(&self, item: u64) -> sqlx::Result<u64> {
        self.0.fetch_add(item, Relaxed);
        Ok(item)
    }

    async fn many(&self, (): (), items: &[u64]) -> sqlx::Result<Vec<u64>> {
        self.0.fetch_add(items.iter().sum(), Relaxed);
        Ok(items.to_vec())
    }
}

struct Run {
    cpu_ns_per_write: f64,
    batches: u64,
    bodies: u64,
}

pub fn run(ways: &[Way], options: &Options) -> Result<()> {
    report::heading(format_args!("Writes: CPU, with {TASKS} tasks"));
    let batchers = ways.iter().copied().filter(|way| *way != Way::Direct);
    let all = interleave(batchers, options.repetitions, |way| {
        Threads::TwoWorkers.runtime()?.block_on(measure(*way))
    })?;
    let cpu = |run: &Run| run.cpu_ns_per_write;
    let attribute = all.iter().find(|series| series.entry == Way::Attribute);
    let row = |series: &Series<Way, Run>| {
        [
            series.entry.to_string(),
            series.of(cpu).to_string(),
            attribute.map_or_else(String::new, |it| it.over(series, cpu).to_string()),
            figure(series.of(|run| WRITES as f64 / run.batches as f64).median()),
        ]
    };
    report::table(
        ["", "CPU ns per write", "The attribute ÷ this", "Batch size"],
        all.iter().map(row),
    );
    report::fallbacks(&all, |run| run.bodies);
    Ok(())
}

async fn measure(way: Way) -> Result<Run> {
    let sum = Arc::new(AtomicU64::new(0));
    let store = Counted::new(Sum(Arc::clone(&sum)));
    let writer = Arc::new(Writer::start(way, &store));
    let client = |task| {
        let writer = Arc::clone(&writer);
        async move {
            for item in (1..=WRITES_PER_TASK).map(|n| task * WRITES_PER_TASK + n) {
                let id = writer.write(item).await?;
                ensure!(id == item, "{way} gave {item} the id {id}");
            }
            Ok(())
        }
    };

    let started = ProcessTime::now();
    let clients = JoinSet::from_iter((0..TASKS).map(client)).join_all().await;
    let cpu = started.elapsed();
    Result::<()>::from_iter(clients)?;
    ensure!(
        sum.load(Relaxed) == WRITES * (WRITES + 1) / 2,
        "{way} lost or repeated an item"
    );
    Ok(Run {
        cpu_ns_per_write: cpu.as_nanos() as f64 / WRITES as f64,
        batches: store.batches.load(Relaxed),
        bodies: store.bodies.load(Relaxed),
    })
}
