//! What is particular to SQLite.

use std::path::Path;

use sqlx::error::DatabaseError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteError, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{SqlitePool, query, query_scalar, raw_sql};

use super::{ADD_EVENT_IDS, CREATE_TABLES, POOL_SIZE, seed};

pub const SELECT_PRODUCTS: &str =
    "SELECT id, name, price_cents FROM products WHERE id IN (SELECT value FROM json_each($1))";

/// Without the `WHERE`, SQLite would take `ON` for the start of a join's condition.
const INSERT_EVENTS: &str = "
    INSERT INTO events (id, product_id, kind)
    SELECT value ->> 'id', value ->> 'product_id', value ->> 'kind' FROM json_each($1) WHERE true
    ON CONFLICT (id) DO NOTHING";

const HAS_EVENT_IDS: &str =
    "SELECT EXISTS (SELECT 1 FROM pragma_table_info('events') WHERE name = 'id')";

const INSERT_PRODUCTS: &str = "
    INSERT OR IGNORE INTO products
    SELECT value ->> 'id', value ->> 'name', value ->> 'price_cents' FROM json_each($1)";

pub async fn open(file: &Path) -> sqlx::Result<SqlitePool> {
    let options = SqliteConnectOptions::new()
        .filename(file)
        .create_if_missing(true)
        // So that reads go on during a write.
        .journal_mode(SqliteJournalMode::Wal);
    let pool = SqlitePoolOptions::new()
        .min_connections(POOL_SIZE)
        .max_connections(POOL_SIZE)
        .connect_with(options)
        .await?;
    // Processes that start together take turns.
    let mut tx = pool.begin_with("BEGIN IMMEDIATE").await?;
    raw_sql(CREATE_TABLES).execute(&mut *tx).await?;
    if !query_scalar::<_, bool>(HAS_EVENT_IDS)
        .fetch_one(&mut *tx)
        .await?
    {
        raw_sql(ADD_EVENT_IDS).execute(&mut *tx).await?;
    }
    query(INSERT_PRODUCTS)
        .bind(seed()?)
        .execute(&mut *tx)
        .await?;
    tx.commit().await?;
    Ok(pool)
}

/// In a transaction, because under `ON CONFLICT FAIL` or `RAISE(FAIL)` a statement that fails keeps
/// the rows that came before the bad one.
pub async fn insert_events(pool: &SqlitePool, rows: String) -> sqlx::Result<()> {
    let mut tx = pool.begin().await?;
    query(INSERT_EVENTS).bind(rows).execute(&mut *tx).await?;
    tx.commit().await
}

/// A broken constraint, or a trigger's `RAISE`.
pub fn is_constraint(error: &sqlx::Error) -> bool {
    const SQLITE_CONSTRAINT: u32 = 19;
    // The low byte of an extended result code is its primary code.
    result_code(error).is_some_and(|code| code & 0xff == SQLITE_CONSTRAINT)
}

fn result_code(error: &sqlx::Error) -> Option<u32> {
    let error: &SqliteError = error.as_database_error()?.try_downcast_ref()?;
    error.code()?.parse().ok()
}
