//! Clients on two threads and the real clock, who cancel and stall, and check every answer.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::HEAP;

pub const CLIENTS: u64 = 2000;
pub const MAX_WAIT_MS: u64 = 100;
/// A call that takes this long counts as hung, even if it ends.
pub const HANG: Duration = Duration::from_secs(10);
pub const HEAP_SLACK: usize = 1 << 20;

/// Every call is also a write, which a fresh answer must have seen.
static WRITES: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Body,
    Batch,
    /// A batch that took longer than the wait.
    LateBatch,
}

#[derive(Clone, Debug)]
pub struct Row {
    tenant: u8,
    id: u32,
    writes_seen: u64,
    source: Source,
}

/// The payload of the panics that the backend injects.
pub struct Injected;

pub fn read(tenant: u8, id: u32, source: Source) -> Row {
    Row {
        tenant,
        id,
        writes_seen: WRITES.load(SeqCst),
        source,
    }
}

#[derive(Default)]
pub struct Tally {
    batched: u64,
    pub batched_late: u64,
    pub fell_back: u64,
    cancelled: u64,
    slowest: Duration,
}

/// Polls `call` when it is woken, at most this many times.
pub async fn poll_at_most<F: Future>(mut polls: u8, mut call: Pin<&mut F>) -> Option<F::Output> {
    poll_fn(|cx| {
        polls -= 1;
        match call.as_mut().poll(cx) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            polled => polled.map(Some),
        }
    })
    .await
}

async fn client<F>(seed: u64, fetch: fn(u8, u32) -> F, goes_on: fn(u64) -> bool) -> Result<Tally>
where
    F: Future<Output = Result<Row, &'static str>>,
{
    let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::default());
    for made in (0..).take_while(|made| goes_on(*made)) {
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
            Some(Ok(Ok(row))) if row.source == Source::Batch => tally.batched += 1,
            Some(Ok(Ok(row))) if row.source == Source::LateBatch => tally.batched_late += 1,
            Some(Err(panic)) if !panic.is::<Injected>() => bail!("a call panicked"),
            Some(_) => tally.fell_back += 1,
        }
    }
    Ok(tally)
}

/// Each client calls `fetch` for as long as `goes_on` is true of the number of calls that it has
/// made. Fails if an answer is wrong or stale, a call hangs, or memory is left behind.
pub fn run<F>(fetch: fn(u8, u32) -> F, goes_on: fn(u64) -> bool) -> Result<Tally>
where
    F: Future<Output = Result<Row, &'static str>> + Send + 'static,
{
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()?;
    let (heap, start) = (HEAP.allocated(), Instant::now());
    let total = runtime.block_on(async {
        let mut clients = JoinSet::from_iter((0..CLIENTS).map(|seed| client(seed, fetch, goes_on)));
        let mut total = Tally::default();
        while let Some(tally) = clients.join_next().await {
            let tally = tally??;
            total.batched += tally.batched;
            total.batched_late += tally.batched_late;
            total.fell_back += tally.fell_back;
            total.cancelled += tally.cancelled;
            total.slowest = total.slowest.max(tally.slowest);
        }
        anyhow::Ok(total)
    })?;
    let grown = HEAP.allocated().saturating_sub(heap);

    let Tally {
        fell_back,
        cancelled,
        slowest,
        ..
    } = total;
    let batched = total.batched + total.batched_late;
    println!("  {batched} batched, {fell_back} fell back, {cancelled} cancelled, none wrong");
    println!(
        "  took {:.1?}; slowest call {slowest:.1?}; heap grew by {grown} bytes",
        start.elapsed()
    );
    ensure!(slowest < HANG, "a call hung for {slowest:?}");
    ensure!(grown <= HEAP_SLACK, "the heap grew by {grown} bytes");
    Ok(total)
}
