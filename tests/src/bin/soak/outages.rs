//! Lasting faults under more callers than the bodies can serve, so that late batches run on, hung
//! ones are sent again, failed ones are halved, and batching is suspended and resumes.

use std::future::pending;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use collapse_runtime::request_collapser;
use collapse_runtime::stats::{self, FunctionStats};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::clients::{self, CLIENTS, MAX_WAIT_MS, Row, Source, read};
use crate::time_limit;

const ROUNDS: usize = 4;
/// How long each fault lasts, and the calm after it.
const SPELL: Duration = Duration::from_secs(2);
/// The longest that recovery may take, by `docs/guarantees.md`.
const RECOVERY: Duration = Duration::from_secs(10);

/// What every batch does.
#[derive(Clone, Copy, Debug)]
enum Fault {
    IsLate,
    Hangs,
    FailsOnBadKeys,
    Fails,
}

static FAULT: RwLock<Option<Fault>> = RwLock::new(None);
static IS_OVER: AtomicBool = AtomicBool::new(false);
/// Bodies queue here, or the adaptive limit would rise until every caller had a slot.
static CONNECTIONS: Semaphore = Semaphore::const_new(32);

#[request_collapser(batch = "fetch_many", key = id, max_wait_ms = MAX_WAIT_MS, name = "outages")]
async fn fetch(tenant: u8, id: u32) -> Result<Row, &'static str> {
    let row = read(tenant, id, Source::Body);
    let _connection = CONNECTIONS.acquire().await;
    sleep(Duration::from_millis(10)).await;
    Ok(row)
}

async fn fetch_many(tenant: u8, ids: &[u32]) -> Result<Vec<(u32, Row)>, &'static str> {
    let fault = *FAULT.read().unwrap();
    let (source, takes_ms) = match fault {
        Some(Fault::IsLate) => (Source::LateBatch, MAX_WAIT_MS * 3 / 2),
        _ => (Source::Batch, 2),
    };
    let rows = ids.iter().rev().map(|id| (*id, read(tenant, *id, source)));
    let rows = rows.collect();
    sleep(Duration::from_millis(takes_ms)).await;
    match fault {
        Some(Fault::Hangs) => pending().await,
        Some(Fault::FailsOnBadKeys) if ids.iter().any(|id| id % 50 == 49) => Err("bad key"),
        Some(Fault::Fails) => Err("injected error"),
        _ => Ok(rows),
    }
}

fn current_stats() -> Result<FunctionStats> {
    stats::function("outages").context("no call was counted")
}

/// Causes `fault` and then a calm, and checks that each took the path that it should.
fn inflict(fault: Fault) -> Result<()> {
    let spell = |fault| {
        *FAULT.write().unwrap() = fault;
        thread::sleep(SPELL);
        current_stats()
    };
    let (before, during, after) = (current_stats()?, spell(Some(fault))?, spell(None)?);
    let rose = |count: fn(&FunctionStats) -> u64| count(&after) > count(&before);
    let (is_taken, path) = match fault {
        Fault::IsLate => (rose(|it| it.failed_batches), "time out"),
        Fault::Hangs => (rose(|it| it.resent_batches), "get sent again"),
        Fault::FailsOnBadKeys => (rose(|it| it.split_batches), "get halved"),
        Fault::Fails => (
            during.suspended_scopes > 0 && rose(|it| it.fallbacks.suspended),
            "get suspended",
        ),
    };
    ensure!(
        is_taken,
        "{fault:?}: batches did not {path}\n{before}\n{after}"
    );
    let (mut calm, mut latest) = (SPELL, after);
    while latest.suspended_scopes > 0 {
        ensure!(
            calm < RECOVERY,
            "{fault:?}: batching did not resume\n{latest}"
        );
        (calm, latest) = (calm + SPELL, spell(None)?);
    }
    println!("  {fault:?}: batching again within {calm:?}");
    Ok(())
}

pub fn check() -> Result<()> {
    let _limit = time_limit(Duration::from_secs(300));
    println!("{ROUNDS} rounds of outages under {CLIENTS} clients on two threads...");
    let faults = thread::spawn(|| {
        thread::sleep(SPELL);
        let round = [
            Fault::IsLate,
            Fault::Hangs,
            Fault::FailsOnBadKeys,
            Fault::Fails,
        ];
        let outcome = round.repeat(ROUNDS).into_iter().try_for_each(inflict);
        IS_OVER.store(true, SeqCst);
        outcome
    });
    let tally = clients::run(fetch, |_| !IS_OVER.load(SeqCst))?;
    let stats = current_stats()?;
    println!(
        "  {} answers came from late batches\n  {stats}",
        tally.batched_late
    );

    faults.join().expect("it does not panic")?;
    ensure!(tally.batched_late > 0, "no late batch ran on");
    ensure!(stats.queue_depth == 0, "callers are left in the queue");
    Ok(())
}
