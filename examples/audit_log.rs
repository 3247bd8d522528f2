//! Devices log events to a SQLite file: first with one insert each, then through a Flusher.
//!
//! `cargo run --release --example audit_log`
//!
//! Ctrl-C stops the devices, and what they have logged is written before the program exits.

use std::collections::HashMap;
use std::io;
use std::num::NonZeroU16;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use collapse_runtime::{Batch, Flusher};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{QueryBuilder, SqlitePool};
use tokio::task::JoinSet;

#[derive(Parser)]
struct Options {
    /// How many devices log at once.
    #[arg(long, default_value = "64")]
    devices: NonZeroU16,
    /// How long each way of writing runs.
    #[arg(long, default_value = "2")]
    seconds: NonZeroU16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Event {
    device: u16,
    /// Counts each device's events from 0.
    serial: u32,
}

/// Its output is the id of each event in the batch.
type AuditLog = Flusher<Event, HashMap<Event, i64>, sqlx::Error>;

fn audit_log(pool: SqlitePool) -> Result<AuditLog> {
    // SQLite has one writer, so one lane is enough, and it keeps every device's order. For a server, add
    // `.lanes(8).route_by(|event| event.device)`.
    let builder = AuditLog::builder().name("audit");
    Ok(builder.build(|batch: Batch<Event>| async move { insert_many(&pool, &batch).await })?)
}

async fn insert_one(pool: &SqlitePool, event: Event) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO events (device, serial) VALUES (?, ?)")
        .bind(event.device)
        .bind(event.serial)
        .execute(pool)
        .await?;
    Ok(())
}

async fn insert_many(pool: &SqlitePool, events: &[Event]) -> sqlx::Result<HashMap<Event, i64>> {
    let rows = QueryBuilder::new("INSERT INTO events (device, serial) ")
        .push_values(events, |mut row, event| {
            row.push_bind(event.device).push_bind(event.serial);
        })
        .push(" RETURNING device, serial, id")
        .build_query_as()
        .fetch_all(pool)
        .await?;
    // `RETURNING` promises no order, so each id comes with the columns that identify its event.
    let by_event = |(device, serial, id)| (Event { device, serial }, id);
    Ok(rows.into_iter().map(by_event).collect())
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let directory = tempfile::tempdir()?;
    // One listener for both runs, so that a Ctrl-C between them is not missed.
    let mut ctrl_c = pin!(tokio::signal::ctrl_c());

    let pool = create_database(&directory.path().join("direct.db")).await?;
    let direct = pool.clone();
    let insert = |event| async move { Ok(insert_one(&direct, event).await?) };
    let run = run_devices(&options, &mut ctrl_c, insert).await?;
    let direct_rate = run.report("one insert each", &pool).await?;
    pool.close().await;
    if run.interrupted {
        return Ok(());
    }

    let pool = create_database(&directory.path().join("flushed.db")).await?;
    let log = audit_log(pool.clone())?;
    let queue = log.clone();
    let push = |event| async move { Ok(queue.push(event).await?) };
    let run = run_devices(&options, &mut ctrl_c, push).await?;
    // An event counts once it is written, so the clock runs until the queue has drained.
    log.shutdown().await?;
    let flushed_rate = run.report("through a Flusher", &pool).await?;
    println!(
        "{:.0} times the rate\n{}",
        flushed_rate / direct_rate,
        log.stats()
    );

    if !run.interrupted {
        show_generated_ids(&pool, &run.logged).await?;
    }
    pool.close().await;
    Ok(())
}

/// `submit` waits until the event is written, and finds its id in the batch's output.
async fn show_generated_ids(pool: &SqlitePool, logged: &[u32]) -> Result<()> {
    let log = audit_log(pool.clone())?;
    let mut requests = JoinSet::new();
    for (device, &serial) in (0..3).zip(logged) {
        let (log, event) = (log.clone(), Event { device, serial });
        requests.spawn(async move {
            let (ids, _index) = log.submit(event).await?;
            anyhow::Ok((event, ids[&event]))
        });
    }
    for request in requests.join_all().await {
        let (event, id) = request?;
        let (device, serial) = sqlx::query_as("SELECT device, serial FROM events WHERE id = ?")
            .bind(id)
            .fetch_one(pool)
            .await?;
        ensure!(
            event == Event { device, serial },
            "row {id} is not {event:?}"
        );
        println!("submit({event:?}) wrote row {id}");
    }
    Ok(log.shutdown().await?)
}

async fn create_database(path: &Path) -> Result<SqlitePool> {
    let file = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal);
    // More connections would only fight over the write lock.
    let pool = SqlitePoolOptions::new()
        .max_connections(1)
        .test_before_acquire(false)
        .connect_with(file)
        .await?;
    sqlx::query("CREATE TABLE events (id INTEGER PRIMARY KEY, device INTEGER, serial INTEGER)")
        .execute(&pool)
        .await?;
    Ok(pool)
}

struct Run {
    started: Instant,
    /// How many events each device logged.
    logged: Vec<u32>,
    interrupted: bool,
}

/// Has every device `log` events as fast as it can, until time is up or Ctrl-C is pressed.
async fn run_devices<L, F>(
    options: &Options,
    ctrl_c: impl Future<Output = io::Result<()>>,
    log: L,
) -> Result<Run>
where
    L: FnOnce(Event) -> F + Clone + Send + 'static,
    F: Future<Output = Result<()>> + Send,
{
    let (started, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    let spawn_device = |device| {
        let (log, stop) = (log.clone(), Arc::clone(&stop));
        tokio::spawn(async move {
            let mut serial = 0;
            while !stop.load(Relaxed) {
                log.clone()(Event { device, serial }).await?;
                serial += 1;
            }
            anyhow::Ok(serial)
        })
    };
    let devices: Vec<_> = (0..options.devices.get()).map(spawn_device).collect();

    let duration = Duration::from_secs(options.seconds.get().into());
    let ctrl_c = tokio::time::timeout(duration, ctrl_c).await;
    let interrupted = ctrl_c.ok().transpose()?.is_some();
    if interrupted {
        println!("interrupted: writing what was logged");
    }
    stop.store(true, Relaxed);

    let mut logged = Vec::new();
    for device in devices {
        logged.push(device.await??);
    }
    Ok(Run {
        started,
        logged,
        interrupted,
    })
}

impl Run {
    /// Checks that the table holds each device's events once and in order. Prints and returns the rate.
    async fn report(&self, title: &str, pool: &SqlitePool) -> Result<f64> {
        let seconds = self.started.elapsed().as_secs_f64();
        let rows: Vec<(u16, u32)> = sqlx::query_as("SELECT device, serial FROM events ORDER BY id")
            .fetch_all(pool)
            .await?;
        let mut written = vec![0; self.logged.len()];
        for &(device, serial) in &rows {
            let next = &mut written[usize::from(device)];
            ensure!(
                serial == *next,
                "device {device} has event {serial} in place of {next}"
            );
            *next += 1;
        }
        ensure!(
            written == self.logged,
            "the table does not hold what was logged"
        );

        let rate = rows.len() as f64 / seconds;
        println!(
            "{title:<17} {rate:>8.0} events/s  ({} rows, complete and in order)",
            rows.len()
        );
        Ok(rate)
    }
}
