//! Latency and backend load when calls arrive at their own pace, whether or not others have ended.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use collapse_benches::backend::{Backend, Pooled};
use collapse_benches::contenders::{Contender, Experiment, Loader, Setup, check, find};
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets, figure};
use collapse_benches::sampling::{Samples, Series, interleave};
use collapse_benches::threads::Threads;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp;
use tokio::task::JoinHandle;

const CONNECTIONS: usize = 8;
/// How long after the last arrival a run is cut off.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Parser)]
pub struct Args {
    /// Calls per second.
    #[arg(default_values = ["100", "1000", "10000", "100000"])]
    rates: Vec<NonZeroU32>,
}

pub struct Run {
    /// A call that was refused or cut off took forever.
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub queries_per_second: f64,
    unanswered_percent: f64,
    /// How late calls began. It is part of their latency, and large if the machine fell behind.
    lag_p99_ms: f64,
    fallbacks: u64,
}

pub type Results = Vec<(u32, Vec<Series<Setup, Run>>)>;

pub fn run(args: &Args, options: &Options) -> Result<Results> {
    let mut results = Vec::new();
    for rate in args.rates.iter().map(|rate| rate.get()) {
        report::heading(format_args!("Open loop: {rate} calls/s"));
        let arrivals = Arrivals(poisson(rate, 1)?);
        let contenders = options
            .contenders()
            .filter(|contender| *contender != Contender::Floor);
        let all = interleave(
            contenders.map(Contender::on_defaults),
            options.repetitions,
            |setup| setup.run(&arrivals),
        )?;
        print(&all);
        judge(rate, &all);
        results.push((rate, all));
    }
    Ok(results)
}

fn print(all: &[Series<Setup, Run>]) {
    let row = |series: &Series<Setup, Run>| {
        [
            series.entry.contender.to_string(),
            series.of(|run| run.p50_ms).to_string(),
            series.of(|run| run.p99_ms).to_string(),
            figure(series.of(|run| run.queries_per_second).median()),
            figure(series.of(|run| run.unanswered_percent).median()),
            figure(series.of(|run| run.lag_p99_ms).median()),
        ]
    };
    let columns = [
        "",
        "p50 ms",
        "p99 ms",
        "Queries/s",
        "Unanswered %",
        "Start lag, p99 ms",
    ];
    report::table(columns, all.iter().map(row));
    report::fallbacks(all, |run| run.fallbacks);
}

fn judge(rate: u32, all: &[Series<Setup, Run>]) {
    let ours_and = |rival| find(all, Contender::Attribute).zip(find(all, rival));
    let mut targets = Targets::default();
    if let (100, Some((ours, direct))) = (rate, ours_and(Contender::Direct)) {
        targets.at_most(1.15, "p50 ÷ direct", &ours.over(direct, |run| run.p50_ms));
    }
    if let (10_000 | 100_000, Some((ours, peer))) = (rate, ours_and(Contender::AsyncGraphql)) {
        targets.at_most(
            1.15,
            "p99 ÷ async-graphql",
            &ours.over(peer, |run| run.p99_ms),
        );
        targets.at_most(
            1.25,
            "Queries ÷ async-graphql",
            &ours.over(peer, |run| run.queries_per_second),
        );
    }
    targets.print();
}

/// When each call is due, from the start of a run. Every run gets the same ones.
struct Arrivals(Vec<Duration>);

/// When each call is due, for this many seconds. The times are the same whenever it is asked.
pub fn poisson(rate: u32, seconds: u32) -> Result<Vec<Duration>> {
    let gaps = Xoshiro256PlusPlus::seed_from_u64(1).sample_iter(Exp::new(f64::from(rate))?);
    let times: Vec<f64> = gaps
        .take(rate as usize * seconds as usize + 1)
        .scan(0.0, |time, gap| {
            *time += gap;
            Some(*time)
        })
        .collect();
    // Scaled so that the one after the last falls on the end, which makes the rate exact.
    let (end, times) = times.split_last().expect("at least one was taken");
    let scaled = |time| Duration::from_secs_f64(time / end * f64::from(seconds));
    Ok(times.iter().map(scaled).collect())
}

impl Experiment<Pooled> for Arrivals {
    type Outcome = Run;

    fn run<L: Loader<Pooled>>(&self, start: impl FnOnce(&Arc<Pooled>) -> L) -> Result<Run> {
        let runtime = Threads::TwoWorkers.runtime()?;
        let backend = Arc::new(Pooled::new(CONNECTIONS));
        let loader = Arc::new(runtime.block_on(async { start(&backend) }));

        // Paced from this thread: tokio's timer would release a millisecond of calls in one burst,
        // which flatters every batcher. Spinning would take a core from the runtime.
        let mut calls = Vec::with_capacity(self.0.len());
        let started = Instant::now();
        for (id, arrival) in (0..).zip(&self.0) {
            let (due, loader) = (started + *arrival, loader.clone());
            thread::sleep(due.saturating_duration_since(Instant::now()));
            calls.push(runtime.spawn(async move {
                let lag = due.elapsed();
                let answer = loader.load(id).await;
                (answer, lag, due.elapsed())
            }));
        }

        let cut_off = Instant::now() + GRACE;
        while calls.iter().any(|call| !call.is_finished()) && Instant::now() < cut_off {
            thread::sleep(GRACE / 20);
        }
        calls.iter().for_each(JoinHandle::abort);

        let mut latencies_ms = vec![f64::INFINITY; calls.len()];
        let mut lags_ms = Vec::new();
        for (id, call) in (0..).zip(calls) {
            match runtime.block_on(call) {
                Ok((answer @ Some(_), lag, latency)) => {
                    check::<Pooled>(id, answer)?;
                    latencies_ms[id as usize] = latency.as_secs_f64() * 1e3;
                    lags_ms.push(lag.as_secs_f64() * 1e3);
                }
                Err(error) if error.is_panic() => return Err(error.into()),
                Ok((None, ..)) | Err(_) => {}
            }
        }
        ensure!(!lags_ms.is_empty(), "no call was answered");

        let unanswered = latencies_ms.len() - lags_ms.len();
        let latencies_ms = Samples::from_iter(latencies_ms);
        Ok(Run {
            p50_ms: latencies_ms.median(),
            p99_ms: latencies_ms.percentile(99),
            queries_per_second: backend.queries() as f64,
            unanswered_percent: 100.0 * unanswered as f64 / self.0.len() as f64,
            lag_p99_ms: Samples::from_iter(lags_ms).percentile(99),
            fallbacks: backend.tally().fallbacks(),
        })
    }
}
