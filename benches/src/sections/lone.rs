//! The latency of a call that has nobody to share a batch with.

use std::hint::spin_loop;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use collapse_benches::backend::{Backend, Numbers};
use collapse_benches::contenders::{Contender, Experiment, Loader, check, find};
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets};
use collapse_benches::sampling::{Samples, interleave};
use collapse_benches::threads::Threads;
use tokio::task::yield_now;
use tokio::time::sleep;

const RUN_TIME: Duration = Duration::from_millis(200);
/// Lets the runtime go idle, as it would between calls that really come alone.
const PAUSE: Duration = Duration::from_millis(1);
const BUSY_TASKS: usize = 64;
const BUSY_POLL: Duration = Duration::from_micros(10);

struct Run {
    back_to_back: Latency,
    idle: Latency,
    busy: Latency,
}

pub fn run(options: &Options) -> Result<()> {
    report::heading("A lone call");
    let setups = options
        .contenders()
        .flat_map(|contender| iter::once(contender.on_defaults()).chain(contender.for_latency()));
    let all = interleave(setups, options.repetitions, |setup| {
        Ok(Run {
            back_to_back: setup.run(&LoneCalls {
                pauses: false,
                busy_tasks: 0,
            })?,
            idle: setup.run(&LoneCalls {
                pauses: true,
                busy_tasks: 0,
            })?,
            busy: setup.run(&LoneCalls {
                pauses: true,
                busy_tasks: BUSY_TASKS,
            })?,
        })
    })?;

    report::table(
        [
            "",
            "Setting",
            "Back to back, p50 µs",
            "After a pause, p50 µs",
            "Busy runtime, p50 µs",
        ],
        all.iter().map(|series| {
            [
                series.entry.contender.to_string(),
                series.entry.gather.to_string(),
                series.of(|run| run.back_to_back.p50_us).to_string(),
                series.of(|run| run.idle.p50_us).to_string(),
                series.of(|run| run.busy.p50_us).to_string(),
            ]
        }),
    );
    report::fallbacks(&all, |run| {
        run.back_to_back.fallbacks + run.idle.fallbacks + run.busy.fallbacks
    });

    let mut targets = Targets::default();
    if let Some((ours, direct)) =
        find(&all, Contender::Attribute).zip(find(&all, Contender::Direct))
    {
        let added = ours.minus(direct, |run| run.back_to_back.p50_us);
        targets.at_most(10.0, "µs added back to back, p50", &added);
        let added = ours.minus(direct, |run| run.idle.p50_us);
        targets.at_most(5.0, "µs added after a pause, p50", &added);
    }
    targets.print();
    Ok(())
}

struct LoneCalls {
    pauses: bool,
    busy_tasks: usize,
}

struct Latency {
    p50_us: f64,
    fallbacks: u64,
}

impl Experiment<Numbers> for LoneCalls {
    type Outcome = Latency;

    fn run<L: Loader<Numbers>>(&self, start: impl FnOnce(&Arc<Numbers>) -> L) -> Result<Latency> {
        Threads::TwoWorkers.runtime()?.block_on(async {
            for _ in 0..self.busy_tasks {
                tokio::spawn(keep_busy());
            }
            let backend = Arc::default();
            let latencies_us = tokio::spawn(call_alone(start(&backend), self.pauses)).await??;
            Ok(Latency {
                p50_us: latencies_us.median(),
                fallbacks: backend.tally().fallbacks(),
            })
        })
    }
}

async fn call_alone(loader: impl Loader<Numbers>, pauses: bool) -> Result<Samples> {
    let end = Instant::now() + RUN_TIME;
    let mut latencies_us = Vec::new();
    for id in 0.. {
        if pauses {
            sleep(PAUSE).await;
        }
        let started = Instant::now();
        let answer = loader.load(id).await;
        latencies_us.push(started.elapsed().as_secs_f64() * 1e6);
        check::<Numbers>(id, answer)?;
        if started > end {
            break;
        }
    }
    Ok(Samples::from_iter(latencies_us))
}

async fn keep_busy() {
    loop {
        let started = Instant::now();
        while started.elapsed() < BUSY_POLL {
            spin_loop();
        }
        yield_now().await;
    }
}
