//! Ten million calls on two threads and the real clock, while callers and the backend misbehave.

use std::future::pending;
use std::panic::resume_unwind;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use collapse_runtime::{request_collapser, stats};
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::clients::{self, CLIENTS, Injected, MAX_WAIT_MS, Row, Source, read};
use crate::time_limit;

const CALLS: u64 = 10_000_000;

#[request_collapser(
    batch = "fetch_many",
    key = id,
    max_wait_ms = MAX_WAIT_MS,
    max_batch_size = 100,
    max_concurrent_batches = 16,
    name = "churn"
)]
async fn fetch(tenant: u8, id: u32) -> Result<Row, &'static str> {
    let row = read(tenant, id, Source::Body);
    // A body that never ended would hang its caller without the attribute too.
    misbehave(sleep(Duration::from_millis(2 * MAX_WAIT_MS))).await?;
    Ok(row)
}

async fn fetch_many(tenant: u8, ids: &[u32]) -> Result<Vec<(u32, Row)>, &'static str> {
    let rows = ids
        .iter()
        .rev()
        .map(|id| (*id, read(tenant, *id, Source::Batch)))
        .collect();
    misbehave(pending()).await?;
    Ok(rows)
}

/// Of 1,000 queries, 20 fail, 10 panic and one hangs.
async fn misbehave(hang: impl Future<Output = ()>) -> Result<(), &'static str> {
    match fastrand::u8(..3) {
        0 => {}
        1 => yield_now().await,
        _ => sleep(Duration::from_millis(1)).await,
    }
    match fastrand::u16(..1000) {
        0..20 => return Err("injected error"),
        20..30 => resume_unwind(Box::new(Injected)),
        30 => hang.await,
        _ => {}
    }
    Ok(())
}

pub fn check() -> Result<()> {
    let _limit = time_limit(Duration::from_secs(600));
    println!("{CALLS} calls from {CLIENTS} clients on two threads...");
    let tally = clients::run(fetch, |made| made < CALLS / CLIENTS)?;
    let stats = stats::function("churn").context("no call was counted")?;
    println!("  {stats}");

    ensure!(stats.queue_depth == 0, "callers are left in the queue");
    // The faults explain about one fallback in thirty. Many more mean that it is hiding a bug.
    ensure!(tally.fell_back < CALLS / 10, "too many calls fell back");
    let causes = &stats.fallbacks;
    let faults = [causes.error, causes.panic, causes.timeout, stats.restarts];
    ensure!(!faults.contains(&0), "a kind of fault never happened");
    Ok(())
}
