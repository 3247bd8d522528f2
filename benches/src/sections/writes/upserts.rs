//! Two instances of a service count hits on the same Zipf keys, each through a pool of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use collapse_benches::options::Options;
use collapse_benches::report;
use collapse_benches::sampling::interleave;
use collapse_benches::threads::Threads;
use collapse_examples::database::Database;
use collapse_examples::replay::Timings;
use rand_distr::{Distribution, Zipf};
use sqlx::pool::PoolConnection;
use sqlx::{PgPool, Postgres, query, query_as, raw_sql};
use tokio::task::JoinSet;

use super::contenders::{Counted, Store, Way, Writer};
use super::postgres::{Entry, RUN_TIME, Run, print};
use crate::sections::faults::Server;

const CLIENTS: usize = 512;
const KEYS: f64 = 10_000.0;

const RESET: &str = "DROP TABLE IF EXISTS hits; CREATE TABLE hits (id int8 PRIMARY KEY, n int8)";

const HIT: &str = "INSERT INTO hits VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = hits.n + 1";

const HIT_ALL: &str = "WITH t AS (SELECT set_config('lock_timeout', '100ms', true))
    INSERT INTO hits SELECT unnest($1::int8[]), 1 FROM t
    ON CONFLICT (id) DO UPDATE SET n = hits.n + 1";

struct Hits(PgPool);

impl Store for Hits {
    type Item = i64;
    type Id = ();
    type Connection = PoolConnection<Postgres>;

    async fn connect(&self) -> sqlx::Result<Self::Connection> {
        self.0.acquire().await
    }

    async fn one(&self, id: i64) -> sqlx::Result<()> {
        query(HIT).bind(id).execute(&self.0).await.map(drop)
    }

    async fn many(&self, mut connection: Self::Connection, ids: &[i64]) -> sqlx::Result<Vec<()>> {
        query(HIT_ALL).bind(ids).execute(&mut *connection).await?;
        Ok(vec![(); ids.len()])
    }
}

/// The other contenders would send one row twice in a statement, which PostgreSQL refuses.
pub fn run(server: &Server, ways: &[Way], options: &Options) -> Result<()> {
    report::heading(format_args!(
        "Upserts on PostgreSQL: {CLIENTS} at a time from two instances, Zipf keys"
    ));
    let runtime = Threads::TwoWorkers.runtime()?;
    let connect = || match runtime.block_on(Database::postgres(&server.url, "upserts"))? {
        Database::Postgres(pool) => Ok(pool),
        Database::Sqlite(_) => bail!("the database is not PostgreSQL"),
    };
    let pools = [connect()?, connect()?];
    let ways = ways.iter().copied();
    let entries = ways.filter(|way| matches!(way, Way::Direct | Way::Attribute));
    let all = interleave(entries.map(Entry::plain), options.repetitions, |entry| {
        runtime.block_on(measure(entry.way, &pools))
    })?;
    print(&all, Some(1.0));
    pools.iter().for_each(|pool| runtime.block_on(pool.close()));
    Ok(())
}

/// Any error ends the run, and so does a table that differs from the sum of the calls.
async fn measure(way: Way, pools: &[PgPool; 2]) -> Result<Run> {
    raw_sql(RESET).execute(&pools[0]).await?;
    let stores = pools.clone().map(|pool| Counted::new(Hits(pool)));
    let writers = stores.each_ref().map(|it| Arc::new(Writer::start(way, it)));
    let (keys, started) = (Zipf::new(KEYS, 1.0)?, Instant::now());
    let client = |writer: Arc<Writer<Hits>>| async move {
        let mut calls = Vec::new();
        while started.elapsed() < RUN_TIME {
            let (id, asked) = (keys.sample(&mut rand::rng()) as i64, Instant::now());
            writer.write(id).await?;
            calls.push((id, asked.elapsed()));
        }
        anyhow::Ok(calls)
    };
    let clients = JoinSet::from_iter(writers.iter().cloned().cycle().take(CLIENTS).map(client));
    let calls = Result::<Vec<_>>::from_iter(clients.join_all().await)?.concat();
    let elapsed = started.elapsed();

    let mut expected = HashMap::<i64, i64>::new();
    for (id, _) in &calls {
        *expected.entry(*id).or_default() += 1;
    }
    let table = query_as("SELECT id, n FROM hits").fetch_all(&pools[0]);
    ensure!(
        HashMap::from_iter(table.await?) == expected,
        "{way} lost or repeated a hit"
    );
    Ok(Run {
        timings: Timings::new(elapsed, calls.iter().map(|(_, took)| *took).collect()),
        batches: stores.iter().map(|it| it.batches.load(Relaxed)).sum(),
        bodies: stores.iter().map(|it| it.bodies.load(Relaxed)).sum(),
    })
}
