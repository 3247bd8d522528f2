//! CPU time per call, with an instant backend.

use std::fmt;
use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use collapse_benches::backend::{Backend, Numbers, Profiles, Tenants};
use collapse_benches::closed_loop::{ClosedLoop, Run, WARM_UP_CALLS};
use collapse_benches::contenders::{Contender, Setup, find};
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets, figure};
use collapse_benches::sampling::{Series, interleave};
use collapse_benches::threads::Threads;
use cpu_time::ProcessTime;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

#[derive(Parser)]
pub struct Args {
    /// The scenarios to run [default: all].
    scenarios: Vec<Scenario>,
    /// Measured calls in each run.
    #[arg(long, default_value = "524288")]
    calls: NonZeroUsize,
    /// The runtime's worker threads, in every scenario but `one-thread`.
    #[arg(long, default_value = "2")]
    workers: NonZeroUsize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    Base,
    ManyTasks,
    OneThread,
    Strings,
    Zipf,
    Partitions,
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Base => "1,024 tasks",
            Self::ManyTasks => "16,384 tasks",
            Self::OneThread => "1,024 tasks on one thread",
            Self::Strings => "1,024 tasks, String keys, 200-byte rows",
            Self::Zipf => "1,024 tasks, Zipf keys",
            Self::Partitions => "16,384 tasks in 1,000 partitions",
        })
    }
}

pub type Results = Vec<(Scenario, Vec<Series<Setup, Run>>)>;

pub fn run(args: &Args, options: &Options) -> Result<Results> {
    let scenarios = match &args.scenarios[..] {
        [] => Scenario::value_variants(),
        chosen => chosen,
    };
    let mut results = Vec::new();
    for &scenario in scenarios {
        report::heading(format_args!("CPU per call: {scenario}"));
        let load = load(scenario, args.calls.get(), args.workers.get())?;
        let all = match scenario {
            Scenario::Strings => measure::<Profiles>(&load, options),
            Scenario::Partitions => measure::<Tenants>(&load, options),
            _ => measure::<Numbers>(&load, options),
        }?;
        print(&all);
        match scenario {
            Scenario::Base | Scenario::ManyTasks => judge(&all, &one_scope_goals(&all)),
            Scenario::Partitions => judge(&all, &PARTITION_GOALS),
            _ => {}
        }
        results.push((scenario, all));
    }
    Ok(results)
}

fn load(scenario: Scenario, calls: usize, workers: usize) -> Result<ClosedLoop> {
    let tasks = match scenario {
        Scenario::ManyTasks | Scenario::Partitions => 16_384,
        _ => 1024,
    };
    let threads = match scenario {
        Scenario::OneThread => Threads::One,
        _ => Threads::Workers(workers),
    };
    let calls = calls + tasks * WARM_UP_CALLS;
    let ids = if scenario == Scenario::Zipf {
        let ranks = Xoshiro256PlusPlus::seed_from_u64(1).sample_iter(Zipf::new(100_000.0, 1.0)?);
        ranks.map(|rank: f64| rank as u64).take(calls).collect()
    } else {
        (0..calls as u64).collect()
    };
    let meter = || ProcessTime::now().as_duration().as_nanos() as f64;
    Ok(ClosedLoop {
        threads,
        tasks,
        ids,
        meter,
    })
}

fn measure<B: Backend + Default>(
    load: &ClosedLoop,
    options: &Options,
) -> Result<Vec<Series<Setup, Run>>> {
    let setups = options
        .contenders()
        .map(|contender| load.best_setup::<B>(contender));
    let setups: Vec<_> = setups.collect::<Result<_>>()?;
    interleave(setups, options.repetitions, |setup| setup.run::<B, _>(load))
}

pub fn cpu_ns(run: &Run) -> f64 {
    run.cost_per_call
}

fn print(all: &[Series<Setup, Run>]) {
    let ours = find(all, Contender::Attribute);
    let row = |series: &Series<Setup, Run>| {
        [
            series.entry.contender.to_string(),
            series.entry.gather.to_string(),
            series.of(cpu_ns).to_string(),
            ours.map_or_else(String::new, |ours| {
                figure(ours.over(series, cpu_ns).median())
            }),
            figure(series.of(|run| run.calls_per_second / 1e6).median()),
            figure(series.of(|run| run.calls_per_batch.unwrap_or(1.0)).median()),
        ]
    };
    let columns = [
        "",
        "Setting",
        "CPU ns per call",
        "Attribute ÷ this",
        "Million calls/s",
        "Calls per query",
    ];
    report::table(columns, all.iter().map(row));
    report::fallbacks(all, |run| run.fallbacks);
}

/// The most CPU that the attribute should use, as a share of a rival's, and a note on that rival.
type Goal = (f64, Contender, &'static str);

const PARTITION_GOALS: [Goal; 2] = [
    (0.7, Contender::ScuffleBatching, ""),
    (1.0, Contender::Dataloader, ""),
];

fn one_scope_goals(all: &[Series<Setup, Run>]) -> Vec<Goal> {
    let fastest_crate = all
        .iter()
        .filter(|series| series.entry.contender.is_crate_that_dedups())
        .min_by(|a, b| a.of(cpu_ns).median().total_cmp(&b.of(cpu_ns).median()))
        .map(|it| (0.4, it.entry.contender, ", the fastest crate that dedups"));
    let baselines = [
        (0.8, Contender::HandWritten, ""),
        (2.0, Contender::Floor, " (stretch)"),
    ];
    fastest_crate.into_iter().chain(baselines).collect()
}

fn judge(all: &[Series<Setup, Run>], goals: &[Goal]) {
    let mut targets = Targets::default();
    for &(limit, contender, note) in goals {
        if let Some((ours, rival)) = find(all, Contender::Attribute).zip(find(all, contender)) {
            let what = format!("CPU ÷ {contender}{note}");
            targets.at_most(limit, what, &ours.over(rival, cpu_ns));
        }
    }
    targets.print();
}
