//! The catalogue in SQLite or PostgreSQL: plain sqlx, with no collapsing.

mod postgres;
mod sqlite;

use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use serde::Serialize;
use sqlx::{PgPool, SqlitePool, query_as};

use crate::model::{Event, EventRow, PRODUCT_IDS, Product};

pub const POOL_SIZE: u32 = 8;

const CREATE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS products
        (id BIGINT PRIMARY KEY, name TEXT NOT NULL, price_cents BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS events (product_id BIGINT NOT NULL, kind TEXT NOT NULL)";

/// A step of its own, so that it also brings a table that has no ids up to date. Its rows keep `NULL`.
const ADD_EVENT_IDS: &str = "
    ALTER TABLE events ADD COLUMN id TEXT;
    CREATE UNIQUE INDEX events_id ON events (id)";

#[derive(Clone, Debug)]
pub enum Database {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Database {
    /// Opens the catalogue in `file`, and creates what is missing.
    pub async fn sqlite(file: &Path) -> anyhow::Result<Self> {
        let pool = sqlite::open(file).await;
        let pool = pool.with_context(|| format!("cannot open SQLite at {}", file.display()))?;
        Ok(Self::Sqlite(pool))
    }

    /// Opens the catalogue in `schema`, and creates what is missing. It sees no other schema.
    pub async fn postgres(url: &str, schema: &str) -> anyhow::Result<Self> {
        postgres::open(url, schema).await.map(Self::Postgres)
    }

    /// One query for one product.
    pub async fn product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        const SQL: &str = "SELECT id, name, price_cents FROM products WHERE id = $1";
        let row = match self {
            Self::Sqlite(pool) => query_as(SQL).bind(id).fetch_optional(pool).await?,
            Self::Postgres(pool) => query_as(SQL).bind(id).fetch_optional(pool).await?,
        };
        Ok(row.map(product))
    }

    /// One query for many products. Unknown ids are left out.
    pub async fn products(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, Product>> {
        let rows = match self {
            Self::Sqlite(pool) => {
                let select = query_as(sqlite::SELECT_PRODUCTS);
                select.bind(json(ids)?).fetch_all(pool).await?
            }
            Self::Postgres(pool) => {
                let select = query_as(postgres::SELECT_PRODUCTS);
                select.bind(ids).fetch_all(pool).await?
            }
        };
        Ok(rows
            .into_iter()
            .map(|row: Row| (row.0, product(row)))
            .collect())
    }

    /// One statement for many events, each of which gets a new id.
    pub async fn insert_events(&self, events: &[Event]) -> sqlx::Result<()> {
        let rows: Vec<_> = events.iter().cloned().map(EventRow::new).collect();
        self.insert_event_rows(&rows).await
    }

    /// One statement for many rows. It skips those that are already there, so it is safe to repeat.
    pub async fn insert_event_rows(&self, rows: &[EventRow]) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(pool) => sqlite::insert_events(pool, json(rows)?).await,
            Self::Postgres(pool) => postgres::insert_events(pool, json(rows)?).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }

    /// Closes a catalogue that was made for one run, and drops its schema if it has one.
    pub async fn discard(&self) -> anyhow::Result<()> {
        if let Self::Postgres(pool) = self {
            postgres::drop_schema(pool)
                .await
                .context("cannot drop the catalogue's schema")?;
        }
        self.close().await;
        Ok(())
    }
}

/// Whether a batch wrote nothing, and a part of it might succeed. On SQLite it must be in a transaction.
pub fn wrote_nothing(error: &sqlx::Error) -> bool {
    collapse_sqlx::wrote_nothing(error) || sqlite::is_constraint(error)
}

/// Whether it wrote nothing because of the values in a row, so that no retry would help.
pub fn is_bad_row(error: &sqlx::Error) -> bool {
    wrote_nothing(error) && !postgres::may_pass(error)
}

type Row = (i64, String, i64);

fn product((id, name, price_cents): Row) -> Product {
    Product {
        id,
        name,
        price_cents,
    }
}

fn seed() -> sqlx::Result<String> {
    json(&PRODUCT_IDS.filter_map(Product::seeded).collect::<Vec<_>>())
}

/// A list as one parameter, so that one prepared statement serves every length.
pub(super) fn json(list: &[impl Serialize]) -> sqlx::Result<String> {
    serde_json::to_string(list).map_err(|error| sqlx::Error::Encode(error.into()))
}
