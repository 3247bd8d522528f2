//! The service under test: a pool, a one-key query and a batch query.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use collapse_runtime::request_collapser;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, query_as};

/// Only batches read the view, so that they can be broken alone.
pub const SCHEMA: &str = "
    CREATE TABLE items AS SELECT id, -id AS value FROM generate_series(0::bigint, 99999) AS id;
    ALTER TABLE items ADD PRIMARY KEY (id);
    ANALYZE items;
    CREATE VIEW batched_items AS SELECT * FROM items";

const CONNECTIONS: u32 = 10;

// The pause stands for a distant or busy server: the pool fills long before the CPUs do.
const SELECT_ONE: &str = "
    WITH pause AS MATERIALIZED (SELECT pg_sleep(0.1))
    SELECT id, value FROM pause, items WHERE id = $1";
const SELECT_MANY: &str = "
    WITH pause AS MATERIALIZED (SELECT pg_sleep(0.1))
    SELECT id, value FROM pause, batched_items WHERE id = ANY($1)";

pub struct Store {
    pub pool: PgPool,
    /// Those that got a connection.
    pub queries: AtomicU64,
}

impl Store {
    pub async fn connect(url: &str) -> sqlx::Result<Self> {
        let options = PgPoolOptions::new()
            .min_connections(CONNECTIONS)
            .max_connections(CONNECTIONS);
        Ok(Self {
            pool: options.connect(url).await?,
            queries: AtomicU64::new(0),
        })
    }

    #[request_collapser(batch = "many", name = "faults")]
    pub async fn collapsed(&self, id: i64) -> sqlx::Result<Option<i64>> {
        self.one(id).await
    }

    pub async fn one(&self, id: i64) -> sqlx::Result<Option<i64>> {
        let mut connection = self.pool.acquire().await?;
        self.queries.fetch_add(1, Relaxed);
        let select = query_as::<_, (i64, i64)>(SELECT_ONE).bind(id);
        let row = select.fetch_optional(&mut *connection).await?;
        Ok(row.map(|(_, value)| value))
    }

    async fn many(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, i64>> {
        let mut connection = self.pool.acquire().await?;
        self.queries.fetch_add(1, Relaxed);
        let select = query_as::<_, (i64, i64)>(SELECT_MANY).bind(ids);
        Ok(HashMap::from_iter(
            select.fetch_all(&mut *connection).await?,
        ))
    }
}
