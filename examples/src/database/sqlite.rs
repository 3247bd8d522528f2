//! What is particular to SQLite.

use std::path::Path;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

use super::{CREATE_TABLES, POOL_SIZE, seed};

pub const SELECT_PRODUCTS: &str =
    "SELECT id, name, price_cents FROM products WHERE id IN (SELECT value FROM json_each($1))";

pub const INSERT_EVENTS: &str =
    "INSERT INTO events SELECT value ->> 'product_id', value ->> 'kind' FROM json_each($1)";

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
    sqlx::raw_sql(CREATE_TABLES).execute(&pool).await?;
    sqlx::query(INSERT_PRODUCTS)
        .bind(seed()?)
        .execute(&pool)
        .await?;
    Ok(pool)
}
