//! CPU time per call under `single_flight`, beside the crates that only merge equal calls.
//!
//! Each task calls again as soon as it is answered. A run of the backend yields once, so that the
//! other tasks can join it, and does no more.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use async_singleflight::UnaryGroup;
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets, figure};
use collapse_benches::sampling::{Series, interleave};
use collapse_benches::threads::Threads;
use collapse_runtime::request_collapser;
use cpu_time::ProcessTime;
use moka::future::Cache;
use singleflight_async::SingleFlight;
use tokio::task::{JoinSet, yield_now};

const CALLS: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    SharingInFlight,
    Fresh,
    SingleflightAsync,
    AsyncSingleflight,
    Moka,
}

const PEERS: [Contender; 3] = [
    Contender::SingleflightAsync,
    Contender::AsyncSingleflight,
    Contender::Moka,
];

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SharingInFlight => "`single_flight, share_in_flight`",
            Self::Fresh => "`single_flight`",
            Self::SingleflightAsync => "singleflight-async",
            Self::AsyncSingleflight => "async_singleflight",
            Self::Moka => "moka's `get_with`",
        })
    }
}

#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    threads: Threads,
    tasks: u64,
    /// All tasks ask for one key. If not, each has its own.
    is_hot: bool,
}

struct Run {
    cpu_ns: f64,
    calls_per_query: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let load = |name, threads, tasks, is_hot| Load {
        name,
        threads,
        tasks,
        is_hot,
    };
    for load in [
        load("one key, 1,024 tasks", Threads::TwoWorkers, 1024, true),
        load(
            "one key, 1,024 tasks on one thread",
            Threads::One,
            1024,
            true,
        ),
        load("one key, 16 tasks on one thread", Threads::One, 16, true),
        load(
            "a key for each of 1,024 tasks",
            Threads::TwoWorkers,
            1024,
            false,
        ),
    ] {
        report::heading(format_args!("Single flight: {}", load.name));
        let contenders = [Contender::SharingInFlight, Contender::Fresh];
        let contenders = contenders.into_iter().chain(PEERS);
        let all = interleave(contenders, options.repetitions, |it| measure(*it, load))?;
        print(&all, load);
    }
    Ok(())
}

#[derive(Default)]
struct Backend {
    queries: AtomicU64,
}

impl Backend {
    async fn query(&self, id: u64) -> u64 {
        self.queries.fetch_add(1, Relaxed);
        yield_now().await;
        id + 1
    }

    #[request_collapser(single_flight, share_in_flight)]
    async fn sharing_in_flight(&self, id: u64) -> u64 {
        self.query(id).await
    }

    #[request_collapser(single_flight)]
    async fn fresh(&self, id: u64) -> u64 {
        self.query(id).await
    }
}

/// Runs `$call` in a loop in each task, with `$state` shared between them.
macro_rules! drive {
    ($load:ident, $state:expr, |$backend:ident, $shared:pat_param, $id:ident| $call:expr) => {{
        let (all, mut tasks) = (Arc::new((Backend::default(), $state)), JoinSet::new());
        let runtime = $load.threads.runtime()?;
        let started = ProcessTime::now();
        runtime.block_on(async {
            for task in 0..$load.tasks {
                let (all, $id) = (Arc::clone(&all), if $load.is_hot { 0 } else { task });
                tasks.spawn(async move {
                    let ($backend, $shared) = &*all;
                    for _ in 0..CALLS / $load.tasks {
                        assert_eq!($call, $id + 1);
                    }
                });
            }
            tasks.join_all().await;
        });
        Run {
            cpu_ns: started.elapsed().as_nanos() as f64 / CALLS as f64,
            calls_per_query: CALLS as f64 / all.0.queries.load(Relaxed) as f64,
        }
    }};
}

fn measure(contender: Contender, load: Load) -> Result<Run> {
    Ok(match contender {
        Contender::SharingInFlight => drive!(load, (), |backend, (), id| backend
            .sharing_in_flight(id)
            .await),
        Contender::Fresh => drive!(load, (), |backend, (), id| backend.fresh(id).await),
        Contender::SingleflightAsync => drive!(load, SingleFlight::new(), |backend, group, id| {
            group.work(id, || backend.query(id)).await
        }),
        Contender::AsyncSingleflight => {
            drive!(load, UnaryGroup::<u64, u64>::new(), |backend, group, id| {
                group.work(&id, backend.query(id)).await
            })
        }
        // With no capacity it keeps no answer, and so merges calls as the others do.
        Contender::Moka => drive!(load, Cache::<u64, u64>::new(0), |backend, cache, id| {
            cache.get_with(id, backend.query(id)).await
        }),
    })
}

fn print(all: &[Series<Contender, Run>], load: Load) {
    let cpu_ns = |run: &Run| run.cpu_ns;
    let row = |series: &Series<Contender, Run>| {
        [
            series.entry.to_string(),
            series.of(cpu_ns).to_string(),
            figure(series.of(|run| run.calls_per_query).median()),
        ]
    };
    report::table(
        ["", "CPU ns per call", "Calls per query"],
        all.iter().map(row),
    );

    let (peers, ours): (Vec<_>, Vec<_>) = all.iter().partition(|it| PEERS.contains(&it.entry));
    let best = peers
        .into_iter()
        .min_by(|a, b| a.of(cpu_ns).median().total_cmp(&b.of(cpu_ns).median()));
    let mut targets = Targets::default();
    for (ours, best) in ours
        .into_iter()
        .filter_map(|it| Some((it, best.filter(|_| load.is_hot)?)))
    {
        let what = format!("CPU of {} ÷ {}", ours.entry, best.entry);
        targets.at_most(1.0, what, &ours.over(best, cpu_ns));
    }
    targets.print();
}
