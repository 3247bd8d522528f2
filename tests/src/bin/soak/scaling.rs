//! A million waiting callers cost at most twelve times the CPU time and memory of 100,000.

use std::env;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use collapse_runtime::{request_collapser, stats};
use cpu_time::ProcessTime;
use tokio::runtime::Builder;
use tokio::time::sleep;

use crate::{HEAP, time_limit};

const FEW: u32 = 100_000;
const MANY: u32 = 1_000_000;
const MAX_RATIO: f64 = 12.0;
/// Noise only adds time, so the least of several runs is taken.
const RUNS: usize = 5;

struct Crowd {
    name: &'static str,
    key: fn(u32) -> u32,
    cancels: bool,
}

const CROWDS: [Crowd; 4] = [
    Crowd {
        name: "distinct keys",
        key: |caller| caller,
        cancels: false,
    },
    Crowd {
        name: "one key",
        key: |_| 0,
        cancels: false,
    },
    Crowd {
        name: "distinct keys, all cancel",
        key: |caller| caller,
        cancels: true,
    },
    Crowd {
        name: "one key, all cancel",
        key: |_| 0,
        cancels: true,
    },
];

/// The body's answer is wrong, so that a fallback fails the check.
#[request_collapser(batch = "echo_all", name = "scaling")]
async fn echo(id: u32) -> u32 {
    !id
}

async fn echo_all(ids: &[u32]) -> Vec<(u32, u32)> {
    sleep(Duration::from_millis(100)).await;
    ids.iter().map(|id| (*id, *id)).collect()
}

fn waiting() -> u64 {
    stats::function("scaling").map_or(0, |stats| stats.queue_depth)
}

/// The paused clock moves only once every caller has joined, however long that takes.
async fn gather_and_release(crowd: &Crowd, callers: u32) -> Result<()> {
    let keys = (0..callers).map(crowd.key);
    let tasks = Vec::from_iter(keys.clone().map(|key| tokio::spawn(echo(key))));
    sleep(Duration::from_millis(10)).await;
    ensure!(
        waiting() == u64::from(callers),
        "not all callers wait at once"
    );
    if crowd.cancels {
        tasks.iter().for_each(|task| task.abort());
    }
    for (task, key) in tasks.into_iter().zip(keys) {
        match task.await {
            Ok(answer) => ensure!(answer == key, "{key} got {answer}"),
            Err(error) => ensure!(error.is_cancelled(), "{error}"),
        }
    }
    ensure!(waiting() == 0, "callers are left in the queue");
    Ok(())
}

/// Prints the CPU seconds and the peak heap bytes of one run.
pub fn measure(crowd: &str, callers: u32) -> Result<()> {
    let _limit = time_limit(Duration::from_secs(120));
    let crowd = CROWDS
        .iter()
        .find(|known| known.name == crowd)
        .context("no such crowd")?;
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()?;
    let start = ProcessTime::now();
    runtime.block_on(gather_and_release(crowd, callers))?;
    println!("{} {}", start.elapsed().as_secs_f64(), HEAP.max_allocated());
    Ok(())
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    bytes: f64,
}

/// Measured in a new process, or a small run would reuse the pages that a large one paid for.
fn cost(crowd: &Crowd, callers: u32) -> Result<Cost> {
    let output = Command::new(env::current_exe()?)
        .args(["measure", crowd.name, &callers.to_string()])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(
        output.status.success(),
        "{callers} callers failed: {}",
        crowd.name
    );
    let figures = String::from_utf8(output.stdout)?;
    let (seconds, bytes) = figures.trim().split_once(' ').context("no figures")?;
    Ok(Cost {
        seconds: seconds.parse()?,
        bytes: bytes.parse()?,
    })
}

pub fn check() -> Result<()> {
    println!("{MANY} waiting callers against {FEW}, each a task...");
    let mut worst = 0f64;
    for crowd in &CROWDS {
        let (mut few, mut many) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            few.push(cost(crowd, FEW)?);
            many.push(cost(crowd, MANY)?);
        }
        let [few, many] = [few, many].map(|mut runs| {
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            runs[0]
        });
        let (time, memory) = (many.seconds / few.seconds, many.bytes / few.bytes);
        println!(
            "  {:26} {time:4.1} times the CPU ({:.2} s), {memory:4.1} times the heap ({:.0} MB)",
            crowd.name,
            many.seconds,
            many.bytes / 1e6,
        );
        worst = worst.max(time).max(memory);
    }
    ensure!(
        worst <= MAX_RATIO,
        "a cost grew more than {MAX_RATIO} times"
    );
    Ok(())
}
