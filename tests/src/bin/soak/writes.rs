//! Ten million writes on two threads and the real clock, while callers and the store misbehave.

use std::collections::HashSet;
use std::panic::{self, AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::slice;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use collapse_runtime::{Settings, stats, write_collapser};
use fastrand::Rng;
use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use crate::clients::{CLIENTS, HANG, HEAP_SLACK, Injected, MAX_WAIT_MS, poll_at_most};
use crate::{HEAP, time_limit};

const WRITES: usize = 10_000_000;

/// How many times each id was written.
static STORE: [AtomicU8; WRITES] = [const { AtomicU8::new(0) }; WRITES];
/// What is known of each id, as the flags below.
static FACTS: [AtomicU8; WRITES] = [const { AtomicU8::new(0) }; WRITES];
/// The batch function or the body was given it.
const SENT: u8 = 1;
/// Its caller is being dropped.
const LEAVING: u8 = 2;
/// The item was dropped with its caller, unsent.
const WITHDRAWN: u8 = 4;
/// Its caller got `Ok`.
const ACKNOWLEDGED: u8 = 8;
/// It was in a query that was made to fail or panic.
const UNLUCKY: u8 = 16;
/// It was given to the body, which is cancelled with its caller.
const IN_BODY: u8 = 32;

/// Each id also adds one to a counter, which it shares with many others.
const COUNTERS: usize = 16_384;
static COUNTS: [AtomicU64; COUNTERS] = [const { AtomicU64::new(0) }; COUNTERS];

static LIVE_ITEMS: AtomicU64 = AtomicU64::new(0);

struct Item(usize);

impl Item {
    fn new(id: usize) -> Self {
        LIVE_ITEMS.fetch_add(1, SeqCst);
        Self(id)
    }

    fn note(&self, fact: u8) {
        FACTS[self.0].fetch_or(fact, SeqCst);
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        if FACTS[self.0].load(SeqCst) == LEAVING {
            self.note(WITHDRAWN);
        }
        LIVE_ITEMS.fetch_sub(1, SeqCst);
    }
}

/// Scattered, or clients that keep step would never meet.
fn counter_of(id: usize) -> usize {
    Rng::with_seed(id as u64).usize(..COUNTERS)
}

fn is_bad(id: usize) -> bool {
    id.is_multiple_of(1009)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Error {
    Refused(usize),
    Broken,
}

#[write_collapser(
    batch = |items| write(items),
    unique_by = counter_of(item.0),
    row_key = |id| counter_of(*id),
    partition_by = item.0 % 4,
    split_if = |error| *error != Error::Broken,
    max_wait_ms = MAX_WAIT_MS,
    max_batch_size = 100,
    name = "writes"
)]
async fn insert(item: Item) -> Result<usize, Error> {
    item.note(IN_BODY);
    Ok(write(slice::from_ref(&item)).await?[0])
}

/// Of 1,000 queries, 20 fail and 10 panic, half of them after the commit, and 2 outlast the wait.
async fn write(items: &[Item]) -> Result<Vec<usize>, Error> {
    items.iter().for_each(|item| item.note(SENT));
    let luck = fastrand::u16(..1000);
    match luck {
        30..32 => sleep(Duration::from_millis(3 * MAX_WAIT_MS)).await,
        _ if luck % 3 == 0 => sleep(Duration::from_millis(1)).await,
        _ if luck % 3 == 1 => yield_now().await,
        _ => {}
    }
    if let Some(bad) = items.iter().find(|item| is_bad(item.0)) {
        return Err(Error::Refused(bad.0));
    }
    if luck >= 30 || fastrand::bool() {
        commit(items);
    }
    if luck >= 30 {
        return Ok(items.iter().rev().map(|item| item.0).collect());
    }
    items.iter().for_each(|item| item.note(UNLUCKY));
    match luck {
        0..20 => Err(Error::Broken),
        _ => resume_unwind(Box::new(Injected)),
    }
}

/// Like PostgreSQL's `UPDATE .. FROM`, it changes each counter once, however many items are for it.
fn commit(items: &[Item]) {
    for item in items {
        STORE[item.0].fetch_add(1, SeqCst);
    }
    for counter in HashSet::<_>::from_iter(items.iter().map(|item| counter_of(item.0))) {
        COUNTS[counter].fetch_add(1, SeqCst);
    }
}

/// Gives the time of its slowest call.
async fn client(seed: u64) -> Result<Duration> {
    let (mut rng, mut slowest) = (Rng::with_seed(seed), Duration::ZERO);
    let share = WRITES / CLIENTS as usize;
    for (id, facts) in FACTS
        .iter()
        .enumerate()
        .skip(seed as usize * share)
        .take(share)
    {
        let start = Instant::now();
        let mut call = pin!(AssertUnwindSafe(insert(Item::new(id))).catch_unwind());
        let mut ending = poll_at_most(1, call.as_mut()).await;
        // Some are dropped at once, and some at any later stage.
        let leaves = rng.u8(..10) == 0;
        if ending.is_none() && (rng.u16(..2000) == 0 || leaves && rng.bool()) {
            let longest = if leaves { 10 } else { 2 * MAX_WAIT_MS };
            sleep(Duration::from_millis(rng.u64(..longest))).await;
        }
        if ending.is_none() && !leaves {
            ending = Some(call.await);
        }

        slowest = slowest.max(start.elapsed());
        match ending {
            None => _ = facts.fetch_or(LEAVING, SeqCst),
            Some(Ok(Ok(own))) if own == id && STORE[id].load(SeqCst) == 1 => {
                facts.fetch_or(ACKNOWLEDGED, SeqCst);
            }
            Some(Ok(Err(Error::Refused(own)))) if own == id => {}
            Some(Ok(Err(Error::Broken)) | Err(_)) if facts.load(SeqCst) & UNLUCKY != 0 => {}
            Some(ending) => bail!("the write of {id} ended as {ending:?}"),
        }
    }
    Ok(slowest)
}

/// Batches run side by side for one second, and two at a time for the next.
async fn toggle_the_limit() -> anyhow::Error {
    let mut settings = Settings::new();
    loop {
        sleep(Duration::from_secs(1)).await;
        settings.max_concurrent_batches = settings.max_concurrent_batches.xor(Some(2));
        if let Err(error) = settings.clone().apply_to("writes") {
            return error.into();
        }
    }
}

/// Gives how many ids have each fact.
fn audit<const N: usize>(counted: [u8; N]) -> Result<[usize; N]> {
    let (mut counts, mut sums) = ([0; N], vec![0; COUNTERS]);
    for (id, (stored, facts)) in STORE.iter().zip(&FACTS).enumerate() {
        let (times, facts) = (stored.load(SeqCst), facts.load(SeqCst));
        let has = |fact: u8| facts & fact == fact;
        let allowed = if has(ACKNOWLEDGED) {
            1..=1
        } else if has(WITHDRAWN) || is_bad(id) {
            0..=0
        } else if has(UNLUCKY) || has(LEAVING | IN_BODY) {
            0..=1
        } else {
            // Its caller left after its batch had started, so the write went on.
            1..=1
        };
        ensure!(
            allowed.contains(&times),
            "{id} was written {times} times, with facts {facts:#08b}"
        );
        sums[counter_of(id)] += u64::from(times);
        for (count, fact) in counts.iter_mut().zip(counted) {
            *count += usize::from(has(fact));
        }
    }
    ensure!(
        COUNTS.iter().map(|count| count.load(SeqCst)).eq(sums),
        "a counter is not the sum of its writes"
    );
    Ok(counts)
}

/// Every caller of a batch that panics panics too, which would print some 100,000 messages.
fn print_only_unexpected_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let message = panic.payload().downcast_ref::<String>();
        if !message.is_some_and(|it| it.ends_with("its batch panicked: (not a string)")) {
            print(panic);
        }
    }));
}

pub fn check() -> Result<()> {
    print_only_unexpected_panics();
    let _limit = time_limit(Duration::from_secs(900));
    println!("{WRITES} writes from {CLIENTS} clients on two threads...");
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()?;
    let (heap, start) = (HEAP.allocated(), Instant::now());
    let slowest = runtime.block_on(async {
        let clients = JoinSet::from_iter((0..CLIENTS).map(client)).join_all();
        let slowest = tokio::select! {
            slowest = clients => slowest,
            error = toggle_the_limit() => return Err(error),
        };
        // The batches whose callers have all left may still be running.
        while runtime.metrics().num_alive_tasks() > 0 {
            sleep(Duration::from_millis(10)).await;
        }
        slowest
            .into_iter()
            .try_fold(Duration::ZERO, |most, it| it.map(|it| most.max(it)))
    })?;
    let grown = HEAP.allocated().saturating_sub(heap);
    let stats = stats::function("writes").context("no call was counted")?;
    let counts = audit([ACKNOWLEDGED, WITHDRAWN, LEAVING | SENT, UNLUCKY])?;

    let [acknowledged, withdrawn, left_later, unlucky] = counts;
    println!(
        "  {acknowledged} acknowledged, {withdrawn} withdrawn, {left_later} left later, {unlucky} met a fault"
    );
    println!("  none lost or written twice\n  {stats}");
    println!(
        "  took {:.1?}; slowest call {slowest:.1?}; heap grew by {grown} bytes",
        start.elapsed()
    );
    ensure!(slowest < HANG, "a call hung for {slowest:?}");
    ensure!(grown <= HEAP_SLACK, "the heap grew by {grown} bytes");
    ensure!(
        LIVE_ITEMS.load(SeqCst) + stats.queue_depth == 0,
        "items or callers are left"
    );
    ensure!(
        stats.fallbacks.total() < WRITES as u64 / 10,
        "too many calls ran the body"
    );
    let events = [
        stats.split_batches,
        stats.fallbacks.error,
        stats.fallbacks.timeout,
        stats.fallbacks.duplicate,
        stats.unbatched_calls,
    ];
    ensure!(
        !counts.contains(&0) && !events.contains(&0),
        "a kind of fault never happened"
    );
    Ok(())
}
