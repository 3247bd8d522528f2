//! Latency and throughput on PostgreSQL, through faults and after them, under an open-loop load.

mod run;
mod server;
mod store;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use collapse_benches::contenders::Contender;
use collapse_benches::report::{self, figure};
use collapse_benches::threads::Threads;
use collapse_runtime::stats;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep_until, timeout_at};

use self::run::Call;
pub use self::run::{Run, seconds};
pub use self::server::{Fault, Server};
use self::store::{FUNCTIONS, SCHEMA, Store};
use super::open_loop::poisson;

#[derive(Parser)]
pub struct Args {
    /// Run only this load, which takes just under a minute.
    #[arg(long)]
    load: Option<Load>,
}

/// Direct calls can serve just under 100 a second.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Load {
    /// 80 reads a second.
    Light,
    /// 1,000 reads a second.
    Heavy,
    /// 70 reads a second, from 200 tenants that share the pool but may not share a batch.
    Tenants,
    /// 1,000 writes a second.
    Writes,
}

impl Load {
    pub fn rate(self) -> u32 {
        match self {
            Self::Light => 80,
            Self::Tenants => 70,
            Self::Heavy | Self::Writes => 1000,
        }
    }

    fn tenants(self) -> u32 {
        if self == Self::Tenants { 200 } else { 1 }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = self.rate();
        match self {
            Self::Light | Self::Heavy => write!(f, "{rate} reads/s"),
            Self::Tenants => write!(f, "{rate} reads/s, {} tenants", self.tenants()),
            Self::Writes => write!(f, "{rate} writes/s"),
        }
    }
}

/// With the second at which each begins. The gaps leave direct calls time to catch up.
const FAULTS: [(Fault, u32); 3] = [
    (Fault::Lock, 8),
    (Fault::Restart, 26),
    (Fault::BatchFails, 40),
];
pub const SECONDS: u32 = 53;
/// How long after the last arrival a run is cut off.
const GRACE: Duration = Duration::from_secs(2);

/// One load. Its runs were made side by side, so they met the very same faults.
pub struct Trial {
    pub load: Load,
    pub faults: Vec<(Fault, Range<f64>)>,
    pub runs: [Run; 2],
}

pub fn run(args: &Args) -> Result<Vec<Trial>> {
    let server = Server::start(&[])?;
    Threads::TwoWorkers
        .runtime()?
        .block_on(server.execute(SCHEMA))?;
    let measure = |load: &Load| {
        report::heading(format_args!("Faults: {load}"));
        // A runtime for each, so that no load starts with what another taught the function.
        let trial = Threads::TwoWorkers
            .runtime()?
            .block_on(measure(&server, *load))?;
        print(&trial);
        Ok(trial)
    };
    let loads = Load::value_variants().iter();
    let chosen = loads.filter(|load| args.load.is_none_or(|only| only == **load));
    let trials = chosen.map(measure).collect();
    for stats in FUNCTIONS.into_iter().filter_map(stats::function) {
        println!("`{stats}`\n");
    }
    trials
}

async fn measure(server: &Server, load: Load) -> Result<Trial> {
    let direct = Store::connect(&server.url, Contender::Direct).await?;
    let attribute = Store::connect(&server.url, Contender::Attribute).await?;
    let start = Instant::now();
    // In tasks of their own, since a restart blocks this one.
    let direct = tokio::spawn(offer(load, direct, start));
    let attribute = tokio::spawn(offer(load, attribute, start));
    let mut faults = Vec::new();
    for (fault, second) in FAULTS {
        sleep_until(start + Duration::from_secs(second.into())).await;
        server.suffer(fault).await?;
        faults.push((fault, second.into()..start.elapsed().as_secs_f64()));
    }
    let runs = [direct.await??, attribute.await??];
    Ok(Trial { load, faults, runs })
}

async fn offer(load: Load, store: Store, start: Instant) -> Result<Run> {
    let (contender, store) = (store.contender, Arc::new(store));
    let cut_off = start + Duration::from_secs(SECONDS.into()) + GRACE;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut tasks = Vec::new();
    for (id, due) in (0..).zip(poisson(load.rate(), SECONDS)?) {
        sleep_until(start + due).await;
        let (store, tenant) = (Arc::clone(&store), rng.random_range(0..load.tenants()));
        let call = async move {
            let is_right = match load {
                // What was written is checked at the end.
                Load::Writes => store.write(id).await.map(|()| true),
                _ => store.read(tenant, id).await.map(|value| value == Some(-id)),
            };
            (is_right.ok(), start.elapsed().as_secs_f64())
        };
        tasks.push((id, due, tokio::spawn(timeout_at(cut_off, call))));
    }

    let mut calls = Vec::new();
    for (id, due, task) in tasks {
        let (is_right, ended) = task.await?.unwrap_or((None, f64::INFINITY));
        ensure!(is_right != Some(false), "{contender} answered {id} wrongly");
        calls.push(Call {
            due: due.as_secs_f64(),
            ended,
            is_answered: is_right.is_some(),
        });
    }
    if load == Load::Writes {
        check_writes(&store, &calls).await?;
    }
    store.pool.close().await;
    Ok(Run {
        contender,
        calls,
        queries: store.queries.load(Relaxed),
    })
}

/// No item is written twice, and `Ok` means written.
async fn check_writes(store: &Store, calls: &[Call]) -> Result<()> {
    let (contender, written) = (store.contender, store.times_written().await?);
    for (id, call) in (0..).zip(calls) {
        let times = written.get(&id).copied().unwrap_or(0);
        let is_right = times == 1 || times == 0 && !call.is_answered;
        ensure!(is_right, "{contender} wrote {id} {times} times");
    }
    Ok(())
}

fn print(trial: &Trial) {
    let (end, healthy) = (f64::from(SECONDS), 1.0..trial.faults[0].1.start);
    report::table(
        ["", "Healthy p99 ms", "Answers/s", "Queries"],
        trial.runs.iter().map(|run| {
            [
                run.contender.to_string(),
                figure(run.p99_ms(healthy.clone())),
                figure(run.answers_per_second(0.0..end)),
                run.queries.to_string(),
            ]
        }),
    );

    let mut rows = Vec::new();
    for (nth, (fault, span)) in trial.faults.iter().enumerate() {
        let until = trial
            .faults
            .get(nth + 1)
            .map_or(end, |(_, next)| next.start);
        // From a second before, since a fault also strikes the calls that are under way.
        let struck = span.start - 1.0..until - 1.0;
        for run in &trial.runs {
            let worst = seconds(struck.clone()).map(|second| run.p99_ms(second));
            let normal_ms = 2.0 * run.p99_ms(healthy.clone());
            let normal_after = run.normal_after(span.end..struck.end, normal_ms);
            rows.push([
                format!("{fault}, {:.1} s", span.end - span.start),
                run.contender.to_string(),
                figure(worst.fold(0.0, f64::max)),
                normal_after.map_or("never".to_owned(), |seconds| format!("{seconds} s")),
                run.unanswered(struck.clone()).to_string(),
            ]);
        }
    }
    report::table(
        ["Fault", "", "Worst p99 ms", "Normal after", "Unanswered"],
        rows,
    );
}
