//! Ten million calls on two threads and the real clock, while callers and the backend misbehave.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use collapse_runtime::{request_collapser, stats};
use fastrand::Rng;
use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use crate::{HEAP, time_limit};

const CALLS: u64 = 10_000_000;
const CLIENTS: u64 = 2000;
const MAX_WAIT_MS: u64 = 100;
/// A call that takes this long counts as hung, even if it ends.
const HANG: Duration = Duration::from_secs(10);
const HEAP_SLACK: usize = 1 << 20;

/// Every call is also a write, which a fresh answer must have seen.
static WRITES: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Debug)]
struct Row {
    tenant: u8,
    id: u32,
    writes_seen: u64,
    is_from_batch: bool,
}

/// The payload of the panics that the backend injects.
struct Injected;

#[request_collapser(
    batch = "fetch_many",
    key = id,
    max_wait_ms = MAX_WAIT_MS,
    max_batch_size = 100,
    max_concurrent_batches = 16,
    name = "churn"
)]
async fn fetch(tenant: u8, id: u32) -> Result<Row, &'static str> {
    let row = read(tenant, id, false);
    // A body that never ended would hang its caller without the attribute too.
    misbehave(sleep(Duration::from_millis(2 * MAX_WAIT_MS))).await?;
    Ok(row)
}

async fn fetch_many(tenant: u8, ids: &[u32]) -> Result<Vec<(u32, Row)>, &'static str> {
    let rows = ids
        .iter()
        .rev()
        .map(|id| (*id, read(tenant, *id, true)))
        .collect();
    misbehave(pending()).await?;
    Ok(rows)
}

fn read(tenant: u8, id: u32, is_from_batch: bool) -> Row {
    Row {
        tenant,
        id,
        writes_seen: WRITES.load(SeqCst),
        is_from_batch,
    }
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

#[derive(Default)]
struct Tally {
    batched: u64,
    fell_back: u64,
    cancelled: u64,
    slowest: Duration,
}

/// Polls `call` when it is woken, at most this many times.
async fn poll_at_most<F: Future>(mut polls: u8, mut call: Pin<&mut F>) -> Option<F::Output> {
    poll_fn(|cx| {
        polls -= 1;
        match call.as_mut().poll(cx) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            polled => polled.map(Some),
        }
    })
    .await
}

async fn client(seed: u64, calls: u64) -> Result<Tally> {
    let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::default());
    for made in 0..calls {
        // Half the calls ask for a few hot keys, and half for keys never seen again.
        let (tenant, id) = (
            rng.u8(..4),
            if rng.bool() {
                rng.u32(..16)
            } else {
                rng.u32(..)
            },
        );
        let (write, start) = (WRITES.fetch_add(1, SeqCst) + 1, Instant::now());
        let mut call = pin!(AssertUnwindSafe(fetch(tenant, id)).catch_unwind());

        let cancels = tally.cancelled * 10 < made;
        let stalls = rng.u16(..2000) == 0;
        let mut ending = None;
        if cancels || stalls {
            ending = poll_at_most(rng.u8(1..=3), call.as_mut()).await;
        }
        if ending.is_none() && stalls {
            sleep(Duration::from_millis(rng.u64(..2 * MAX_WAIT_MS))).await;
        }
        if ending.is_none() && !cancels {
            ending = Some(call.await);
        }

        tally.slowest = tally.slowest.max(start.elapsed());
        match ending {
            None => tally.cancelled += 1,
            Some(Ok(Ok(row)))
                if (row.tenant, row.id) != (tenant, id) || row.writes_seen < write =>
            {
                bail!("tenant {tenant} asked for {id} after write {write}, and got {row:?}")
            }
            Some(Ok(Ok(row))) if row.is_from_batch => tally.batched += 1,
            Some(Err(panic)) if !panic.is::<Injected>() => bail!("a call panicked"),
            Some(_) => tally.fell_back += 1,
        }
    }
    Ok(tally)
}

async fn clients(calls: u64) -> Result<Tally> {
    let mut clients = JoinSet::from_iter((0..CLIENTS).map(|seed| client(seed, calls / CLIENTS)));
    let mut total = Tally::default();
    while let Some(tally) = clients.join_next().await {
        let tally = tally??;
        total.batched += tally.batched;
        total.fell_back += tally.fell_back;
        total.cancelled += tally.cancelled;
        total.slowest = total.slowest.max(tally.slowest);
    }
    Ok(total)
}

pub fn check() -> Result<()> {
    let _limit = time_limit(Duration::from_secs(600));
    println!("{CALLS} calls from {CLIENTS} clients on two threads...");
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()?;
    let (heap, start) = (HEAP.allocated(), Instant::now());
    let Tally {
        batched,
        fell_back,
        cancelled,
        slowest,
    } = runtime.block_on(clients(CALLS))?;
    let grown = HEAP.allocated().saturating_sub(heap);
    let stats = stats::function("churn").context("no call was counted")?;

    println!("  {batched} batched, {fell_back} fell back, {cancelled} cancelled, none wrong");
    println!(
        "  took {:.1?}; slowest call {slowest:.1?}; heap grew by {grown} bytes",
        start.elapsed()
    );
    println!("  {stats}");

    ensure!(slowest < HANG, "a call hung for {slowest:?}");
    ensure!(grown <= HEAP_SLACK, "the heap grew by {grown} bytes");
    ensure!(stats.queue_depth == 0, "callers are left in the queue");
    // The faults explain about one fallback in thirty. Many more mean that it is hiding a bug.
    ensure!(fell_back < CALLS / 10, "too many calls fell back");
    let causes = &stats.fallbacks;
    let faults = [causes.error, causes.panic, causes.timeout, stats.restarts];
    ensure!(!faults.contains(&0), "a kind of fault never happened");
    Ok(())
}
