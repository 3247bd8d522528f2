//! The service under test: a pool, and a read and a write, each with its batch statement.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow};
use collapse_benches::contenders::Contender;
use collapse_runtime::{request_collapser, write_collapser};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, Postgres, query, query_as};

/// Their names in `stats`.
pub const FUNCTIONS: [&str; 2] = ["faults.read", "faults.write"];

/// Only batches use the views, so that they can be broken alone. `events` has no key, so that an
/// item that is written twice shows.
pub const SCHEMA: &str = "
    CREATE TABLE items AS SELECT id, -id AS value FROM generate_series(0::bigint, 99999) AS id;
    ALTER TABLE items ADD PRIMARY KEY (id);
    ANALYZE items;
    CREATE TABLE events (writer text, id bigint);
    CREATE SCHEMA batched;
    CREATE VIEW batched.items AS SELECT * FROM public.items;
    CREATE VIEW batched.events AS SELECT * FROM public.events";

const CONNECTIONS: u32 = 10;

/// Longer than a run. Callers that time out as they get a connection drop it, and so many new ones
/// would slow the server for the other contender too.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(120);

// The pause stands for a distant or busy server: the pool fills long before the CPUs do.
const SELECT_ONE: &str = "
    WITH pause AS MATERIALIZED (SELECT pg_sleep(0.1))
    SELECT id, value FROM pause, items WHERE id = $1";
const SELECT_MANY: &str = "
    WITH pause AS MATERIALIZED (SELECT pg_sleep(0.1))
    SELECT id, value FROM pause, batched.items WHERE id = ANY($1)";
const INSERT_ONE: &str = "
    WITH pause AS MATERIALIZED (SELECT pg_sleep(0.1))
    INSERT INTO events SELECT $1, $2 FROM pause";
const INSERT_MANY: &str = "
    WITH pause AS MATERIALIZED (SELECT pg_sleep(0.1))
    INSERT INTO batched.events SELECT $1, id FROM pause, unnest($2::bigint[]) AS id";

pub struct Store {
    pub contender: Contender,
    pub pool: PgPool,
    /// Those that got a connection.
    pub queries: AtomicU64,
}

impl Store {
    pub async fn connect(url: &str, contender: Contender) -> Result<Self> {
        let options = PgPoolOptions::new()
            .min_connections(CONNECTIONS)
            .max_connections(CONNECTIONS)
            .acquire_timeout(ACQUIRE_TIMEOUT);
        Ok(Self {
            contender,
            pool: options.connect(url).await?,
            queries: AtomicU64::new(0),
        })
    }

    pub async fn read(&self, tenant: u32, id: i64) -> Result<Option<i64>> {
        match self.contender {
            Contender::Attribute => self.select_collapsed(tenant, id).await,
            _ => self.select_one(id).await,
        }
    }

    pub async fn write(self: &Arc<Self>, id: i64) -> Result<()> {
        match self.contender {
            Contender::Attribute => self.insert_collapsed(id).await,
            _ => self.insert_one(id).await,
        }
    }

    /// By id, for those that this contender wrote.
    pub async fn times_written(&self) -> Result<HashMap<i64, i64>> {
        let select = query_as("SELECT id, count(*) FROM events WHERE writer = $1 GROUP BY id");
        let select = select.bind(self.contender.to_string());
        Ok(HashMap::from_iter(select.fetch_all(&self.pool).await?))
    }

    #[request_collapser(batch = "select_many", key = id, name = "faults.read")]
    async fn select_collapsed(&self, _tenant: u32, id: i64) -> Result<Option<i64>> {
        self.select_one(id).await
    }

    async fn select_one(&self, id: i64) -> Result<Option<i64>> {
        let select = query_as::<_, (i64, i64)>(SELECT_ONE).bind(id);
        let row = select
            .fetch_optional(&mut *self.connection().await?)
            .await?;
        Ok(row.map(|(_, value)| value))
    }

    async fn select_many(&self, _tenant: u32, ids: &[i64]) -> Result<HashMap<i64, i64>> {
        let select = query_as::<_, (i64, i64)>(SELECT_MANY).bind(ids);
        let rows = select.fetch_all(&mut *self.connection().await?).await?;
        Ok(HashMap::from_iter(rows))
    }

    #[write_collapser(
        batch = "insert_many",
        independent,
        split_if = names_no_table,
        on_error = |error| anyhow!("{error}"),
        name = "faults.write"
    )]
    async fn insert_collapsed(self: &Arc<Self>, id: i64) -> Result<()> {
        self.insert_one(id).await
    }

    async fn insert_one(&self, id: i64) -> Result<()> {
        let insert = query(INSERT_ONE).bind(self.contender.to_string()).bind(id);
        insert.execute(&mut *self.connection().await?).await?;
        Ok(())
    }

    async fn insert_many(&self, ids: &[i64]) -> sqlx::Result<()> {
        let insert = query(INSERT_MANY)
            .bind(self.contender.to_string())
            .bind(ids);
        insert.execute(&mut *self.connection().await?).await?;
        Ok(())
    }

    async fn connection(&self) -> sqlx::Result<PoolConnection<Postgres>> {
        let connection = self.pool.acquire().await?;
        self.queries.fetch_add(1, Relaxed);
        Ok(connection)
    }
}

/// Such a statement wrote nothing. One that a restart cuts off may have.
fn names_no_table(error: &sqlx::Error) -> bool {
    const UNDEFINED_TABLE: &str = "42P01";
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code == UNDEFINED_TABLE)
}
