//! The load of the `signups` example, on a cluster with durable commits.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets, figure};
use collapse_benches::sampling::{Series, interleave};
use collapse_benches::threads::Threads;
use collapse_examples::accounts::rush::Rush;
use collapse_examples::accounts::{Accounts, INSERT_ALL, INSERT_FREE, unless_taken};
use collapse_examples::database::Database;
use collapse_examples::replay::Timings;
use sqlx::pool::PoolConnection;
use sqlx::{PgPool, Postgres, query_as};

use super::contenders::{Counted, Store, Way, Writer};
use crate::sections::faults::Server;

pub const RUN_TIME: Duration = Duration::from_secs(1);

/// Clients, the percentage of duplicates, and the attribute's goal as a ratio to direct calls.
const LOADS: [(usize, u32, Option<f64>); 5] = [
    (1, 0, Some(0.95)),
    (16, 0, None),
    (512, 0, Some(10.0)),
    (512, 1, Some(3.0)),
    (512, 5, Some(1.0)),
];

/// The example's statements. Batches take their connection apart, as batch-aint-one needs.
struct Table {
    accounts: Accounts,
    pool: PgPool,
    skips_duplicates: bool,
}

impl Store for Table {
    type Item = String;
    /// `None` if the address is taken.
    type Id = Option<i64>;
    type Connection = PoolConnection<Postgres>;

    async fn connect(&self) -> sqlx::Result<Self::Connection> {
        self.pool.acquire().await
    }

    async fn one(&self, email: String) -> sqlx::Result<Option<i64>> {
        let account = unless_taken(self.accounts.insert(&email).await)?;
        Ok(account.map(|account| account.id))
    }

    async fn many(
        &self,
        mut connection: Self::Connection,
        emails: &[String],
    ) -> sqlx::Result<Vec<Option<i64>>> {
        // Or two batches at once could each wait for an address that the other has.
        let mut sorted = Vec::from_iter(emails.iter().map(String::as_str));
        sorted.sort_unstable();
        let insert = match self.skips_duplicates {
            true => query_as(INSERT_FREE.postgres),
            false => query_as(INSERT_ALL.postgres),
        };
        let rows: Vec<(i64, String)> = insert.bind(sorted).fetch_all(&mut *connection).await?;
        let mut ids = HashMap::<_, _>::from_iter(rows.into_iter().map(|(id, email)| (email, id)));
        Ok(emails.iter().map(|email| ids.remove(email)).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub way: Way,
    skips_duplicates: bool,
}

impl Entry {
    pub fn plain(way: Way) -> Self {
        let skips_duplicates = false;
        Self {
            way,
            skips_duplicates,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.skips_duplicates {
            true => write!(f, "{}, `ON CONFLICT`", self.way),
            false => write!(f, "{}", self.way),
        }
    }
}

/// A duplicate would fail a whole batch of the others, so they have the statement skip it.
fn entries(ways: &[Way], has_duplicates: bool) -> impl Iterator<Item = Entry> {
    ways.iter().flat_map(move |&way| {
        let choices: &[bool] = match (way, has_duplicates) {
            (Way::Direct, _) | (_, false) => &[false],
            (Way::Attribute, true) => &[false, true],
            (_, true) => &[true],
        };
        choices.iter().map(move |&skips_duplicates| Entry {
            way,
            skips_duplicates,
        })
    })
}

pub struct Run {
    pub timings: Timings,
    pub batches: u64,
    pub bodies: u64,
}

pub fn run(server: &Server, ways: &[Way], options: &Options) -> Result<()> {
    let runtime = Threads::TwoWorkers.runtime()?;
    let accounts = runtime.block_on(Accounts::postgres(&server.url, "writes"))?;
    let Database::Postgres(pool) = &accounts.0 else {
        bail!("the database is not PostgreSQL");
    };
    ensure!(
        runtime.block_on(accounts.is_durable())?,
        "commits do not wait for the disk"
    );

    for (clients, duplicate_percent, goal) in LOADS {
        report::heading(format_args!(
            "Writes on PostgreSQL: {clients} at a time, {duplicate_percent}% duplicates"
        ));
        let rush = Rush {
            clients: clients.try_into()?,
            duplicate_percent,
            duration: RUN_TIME,
        };
        let entries = entries(ways, duplicate_percent > 0);
        let all = interleave(entries, options.repetitions, |entry| {
            let table = Table {
                accounts: accounts.clone(),
                pool: pool.clone(),
                skips_duplicates: entry.skips_duplicates,
            };
            runtime.block_on(measure(entry.way, table, rush))
        })?;
        print(&all, goal);
    }
    runtime.block_on(pool.close());
    Ok(())
}

async fn measure(way: Way, table: Table, rush: Rush) -> Result<Run> {
    let (accounts, store) = (table.accounts.clone(), Counted::new(table));
    let writer = Arc::new(Writer::start(way, &store));
    let sign_up = move |email| {
        let writer = Arc::clone(&writer);
        async move { writer.write(email).await }
    };
    Ok(Run {
        timings: rush.run(&accounts, sign_up).await?.timings,
        batches: store.batches.load(Relaxed),
        bodies: store.bodies.load(Relaxed),
    })
}

pub fn print(all: &[Series<Entry, Run>], goal: Option<f64>) {
    let find = |way| all.iter().find(|series| series.entry == Entry::plain(way));
    let speed = |run: &Run| run.timings.calls_per_second();
    let calls_per_statement = |run: &Run| match run.batches {
        0 => 1.0,
        batches => run.timings.calls() as f64 / (batches + run.bodies) as f64,
    };
    let row = |series: &Series<Entry, Run>| {
        [
            series.entry.to_string(),
            series.of(speed).to_string(),
            find(Way::Direct)
                .map_or_else(String::new, |direct| series.over(direct, speed).to_string()),
            figure(series.of(calls_per_statement).median()),
            figure(series.of(|run| run.timings.percentile_ms(50)).median()),
            figure(series.of(|run| run.timings.percentile_ms(99)).median()),
        ]
    };
    report::table(
        [
            "",
            "Calls/s",
            "÷ direct",
            "Calls per statement",
            "p50 ms",
            "p99 ms",
        ],
        all.iter().map(row),
    );
    report::fallbacks(all, |run| run.bodies);

    let mut targets = Targets::default();
    if let (Some(goal), Some(it), Some(direct)) = (goal, find(Way::Attribute), find(Way::Direct)) {
        targets.at_least(goal, "Calls/s ÷ direct", &it.over(direct, speed));
    }
    targets.print();
}
