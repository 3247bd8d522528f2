//! The shop in SQLite or PostgreSQL: plain sqlx, with a count of the queries.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, bail};
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Connection, FromRow, query_as, raw_sql};

/// The customers' ids run from 1 to this.
pub const CUSTOMERS: i64 = 2000;

const POOL_SIZE: u32 = 8;
const SEED: &str = include_str!("seed.sql");

#[derive(Clone, FromRow)]
pub struct Customer {
    pub id: i64,
    pub name: String,
}

#[derive(Clone, FromRow)]
pub struct Order {
    pub id: i64,
    pub customer_id: i64,
    pub product_id: i64,
}

#[derive(Clone, FromRow)]
pub struct Product {
    pub id: i64,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Queries {
    pub all: usize,
    /// Those that asked for one key. Under the attribute, each is a run of a body.
    pub one_key: usize,
}

pub struct Database {
    pool: AnyPool,
    /// The SQL for "is among the ids in `$1`". They travel as one JSON array, so that one prepared
    /// statement serves every length.
    among_ids: &'static str,
    queries: AtomicUsize,
    one_key_queries: AtomicUsize,
}

impl Database {
    /// Connects to PostgreSQL, or to SQLite in memory if there is no URL. No error repeats the URL,
    /// which may hold a password.
    pub async fn open(postgres_url: Option<&str>) -> anyhow::Result<Self> {
        let (url, among_ids) = match postgres_url {
            None => (
                "sqlite::memory:?cache=private",
                "IN (SELECT value FROM json_each($1))",
            ),
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => (
                url,
                "= ANY((SELECT translate($1, '[]', '{}')::bigint[])::bigint[])",
            ),
            Some(_) => bail!("the URL must look like postgres://user:password@host:port/database"),
        };
        sqlx::any::install_default_drivers();

        // A pool would retry a failure for 30 s, and then not say why.
        let mut trial = AnyConnection::connect(url)
            .await
            .context("cannot connect")?;
        seed(&mut trial).await.context("cannot make the tables")?;
        trial.close().await?;

        let pool = AnyPoolOptions::new()
            .min_connections(POOL_SIZE)
            .max_connections(POOL_SIZE)
            .after_connect(|connection, _| Box::pin(seed(connection)));
        Ok(Self {
            pool: pool.connect(url).await?,
            among_ids,
            queries: AtomicUsize::new(0),
            one_key_queries: AtomicUsize::new(0),
        })
    }

    pub async fn first_customers(&self, count: i64) -> sqlx::Result<Vec<Customer>> {
        self.queries.fetch_add(1, Relaxed);
        let select = query_as("SELECT id, name FROM customers ORDER BY id LIMIT $1");
        select.bind(count).fetch_all(&self.pool).await
    }

    pub async fn customer(&self, id: i64) -> sqlx::Result<Option<Customer>> {
        let sql = "SELECT id, name FROM customers WHERE id = $1";
        Ok(self.select_for_one(sql, id).await?.pop())
    }

    pub async fn customers(&self, ids: &[i64]) -> sqlx::Result<Vec<Customer>> {
        let sql = format!("SELECT id, name FROM customers WHERE id {}", self.among_ids);
        self.select_for_many(sql, ids).await
    }

    pub async fn orders_of(&self, customer: i64) -> sqlx::Result<Vec<Order>> {
        let sql =
            "SELECT id, customer_id, product_id FROM orders WHERE customer_id = $1 ORDER BY id";
        self.select_for_one(sql, customer).await
    }

    pub async fn orders_of_all(&self, customers: &[i64]) -> sqlx::Result<Vec<Order>> {
        let sql = format!(
            "SELECT id, customer_id, product_id FROM orders WHERE customer_id {} ORDER BY customer_id, id",
            self.among_ids
        );
        self.select_for_many(sql, customers).await
    }

    pub async fn product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        let sql = "SELECT id, name FROM products WHERE id = $1";
        Ok(self.select_for_one(sql, id).await?.pop())
    }

    pub async fn products(&self, ids: &[i64]) -> sqlx::Result<Vec<Product>> {
        let sql = format!("SELECT id, name FROM products WHERE id {}", self.among_ids);
        self.select_for_many(sql, ids).await
    }

    /// How many different products the first `customers` customers ordered. It is not counted.
    pub async fn products_ordered_by(&self, customers: i64) -> sqlx::Result<i64> {
        let sql = "SELECT count(DISTINCT product_id) FROM orders WHERE customer_id <= $1";
        sqlx::query_scalar(sql)
            .bind(customers)
            .fetch_one(&self.pool)
            .await
    }

    /// The queries since the last call of this.
    pub fn take_queries(&self) -> Queries {
        Queries {
            all: self.queries.swap(0, Relaxed),
            one_key: self.one_key_queries.swap(0, Relaxed),
        }
    }

    async fn select_for_one<T: Row>(&self, sql: &'static str, id: i64) -> sqlx::Result<Vec<T>> {
        self.queries.fetch_add(1, Relaxed);
        self.one_key_queries.fetch_add(1, Relaxed);
        query_as(sql).bind(id).fetch_all(&self.pool).await
    }

    async fn select_for_many<T: Row>(&self, sql: String, ids: &[i64]) -> sqlx::Result<Vec<T>> {
        self.queries.fetch_add(1, Relaxed);
        let ids = serde_json::to_string(ids).map_err(|error| sqlx::Error::Encode(error.into()))?;
        query_as(AssertSqlSafe(sql))
            .bind(ids)
            .fetch_all(&self.pool)
            .await
    }
}

trait Row: for<'r> FromRow<'r, AnyRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin> Row for T {}

async fn seed(connection: &mut AnyConnection) -> sqlx::Result<()> {
    raw_sql(SEED).execute(connection).await.map(drop)
}
