//! Latency and throughput on PostgreSQL, through faults and after them, under an open-loop load.

mod run;
mod server;
mod store;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use collapse_benches::contenders::Contender;
use collapse_benches::report::{self, figure};
use collapse_benches::threads::Threads;
use collapse_runtime::stats;
use tokio::time::{Instant, sleep_until, timeout_at};

use self::run::Call;
pub use self::run::{Run, seconds};
pub use self::server::{Fault, Server};
use self::store::{SCHEMA, Store};
use super::open_loop::poisson;

/// Direct calls can serve just under 100 a second.
const RATES: [u32; 2] = [80, 1000];
/// With the second at which each begins. The gaps leave direct calls time to catch up.
const FAULTS: [(Fault, u32); 3] = [
    (Fault::Lock, 8),
    (Fault::Restart, 26),
    (Fault::BatchFails, 40),
];
pub const SECONDS: u32 = 54;
/// How long after the last arrival a run is cut off.
const GRACE: Duration = Duration::from_secs(3);

/// One load. Its runs were made side by side, so they met the very same faults.
pub struct Trial {
    pub rate: u32,
    pub faults: Vec<(Fault, Range<f64>)>,
    pub runs: [Run; 2],
}

pub fn run() -> Result<Vec<Trial>> {
    let (server, runtime) = (Server::start(&[])?, Threads::TwoWorkers.runtime()?);
    runtime.block_on(server.execute(SCHEMA))?;
    let measure = |rate| {
        report::heading(format_args!("Faults: {rate} calls/s"));
        let trial = runtime.block_on(measure(&server, rate))?;
        print(&trial);
        Ok(trial)
    };
    let trials = RATES.into_iter().map(measure).collect();
    if let Some(stats) = stats::function("faults") {
        println!("`{stats}`\n");
    }
    trials
}

async fn measure(server: &Server, rate: u32) -> Result<Trial> {
    let direct = Store::connect(&server.url).await?;
    let attribute = Store::connect(&server.url).await?;
    let start = Instant::now();
    // In tasks of their own, since a restart blocks this one.
    let direct = tokio::spawn(load(Contender::Direct, direct, rate, start));
    let attribute = tokio::spawn(load(Contender::Attribute, attribute, rate, start));
    let mut faults = Vec::new();
    for (fault, second) in FAULTS {
        sleep_until(start + Duration::from_secs(second.into())).await;
        server.suffer(fault).await?;
        faults.push((fault, second.into()..start.elapsed().as_secs_f64()));
    }
    let runs = [direct.await??, attribute.await??];
    Ok(Trial { rate, faults, runs })
}

async fn load(contender: Contender, store: Store, rate: u32, start: Instant) -> Result<Run> {
    let store = Arc::new(store);
    let cut_off = start + Duration::from_secs(SECONDS.into()) + GRACE;
    let mut tasks = Vec::new();
    for (id, due) in (0..).zip(poisson(rate, SECONDS)?) {
        sleep_until(start + due).await;
        let store = Arc::clone(&store);
        let call = async move {
            let answer = match contender {
                Contender::Attribute => store.collapsed(id).await,
                _ => store.one(id).await,
            };
            (answer, start.elapsed().as_secs_f64())
        };
        tasks.push((id, due, tokio::spawn(timeout_at(cut_off, call))));
    }

    let mut calls = Vec::new();
    for (id, due, task) in tasks {
        let (answer, ended) = match task.await? {
            Ok((answer, ended)) => (answer.ok(), ended),
            Err(_) => (None, f64::INFINITY),
        };
        let is_right = answer.is_none_or(|value| value == Some(-id));
        ensure!(is_right, "{contender} answered {id} with {answer:?}");
        calls.push(Call {
            due: due.as_secs_f64(),
            ended,
            is_answered: answer.is_some(),
        });
    }
    store.pool.close().await;
    Ok(Run {
        contender,
        calls,
        queries: store.queries.load(Relaxed),
    })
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
