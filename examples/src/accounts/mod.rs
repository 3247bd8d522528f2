//! A table with a unique column, in SQLite or PostgreSQL: plain sqlx, with no collapsing.

pub mod rush;

use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{query_as, query_scalar, raw_sql};

use super::database::{Database, json};

/// A statement for many addresses, in each dialect. They are one parameter, since SQLite binds at
/// most 32,766 and PostgreSQL 65,535.
#[derive(Debug)]
pub struct ForMany {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

/// On PostgreSQL it gives up on a locked address, so that halving can free the batch's other callers.
pub const INSERT_ALL: ForMany = ForMany {
    sqlite: "INSERT INTO accounts (email) SELECT value FROM json_each($1) RETURNING id, email",
    postgres: "WITH t AS (SELECT set_config('lock_timeout', '100ms', true))
        INSERT INTO accounts (email) SELECT unnest($1::text[]) FROM t RETURNING id, email",
};

pub const INSERT_FREE: ForMany = ForMany {
    // Without the `WHERE`, SQLite would take `ON` for the start of a join's condition.
    sqlite: "INSERT INTO accounts (email) SELECT value FROM json_each($1) WHERE true
        ON CONFLICT (email) DO NOTHING RETURNING id, email",
    postgres: "WITH t AS (SELECT set_config('lock_timeout', '100ms', true))
        INSERT INTO accounts (email) SELECT unnest($1::text[]) FROM t
        ON CONFLICT (email) DO NOTHING RETURNING id, email",
};

#[derive(Debug)]
pub struct Account {
    pub id: i64,
    pub email: String,
}

/// Clones share their pool.
#[derive(Clone, Debug)]
pub struct Accounts(pub Database);

impl Accounts {
    /// SQLite has one writer at a time, so more connections would only wait for each other.
    pub async fn sqlite(file: &Path) -> anyhow::Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let pool = SqlitePoolOptions::new().max_connections(1);
        let pool = pool.connect_with(options).await;
        let pool = pool.with_context(|| format!("cannot open SQLite at {}", file.display()))?;
        Ok(Self(Database::Sqlite(pool)))
    }

    pub async fn postgres(url: &str, schema: &str) -> anyhow::Result<Self> {
        Database::postgres(url, schema).await.map(Self)
    }

    /// Makes the table anew.
    pub async fn reset(&self) -> sqlx::Result<()> {
        const SQLITE: &str = "DROP TABLE IF EXISTS accounts;
            CREATE TABLE accounts (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE)";
        const POSTGRES: &str = "DROP TABLE IF EXISTS accounts;
            CREATE TABLE accounts (id BIGSERIAL PRIMARY KEY, email TEXT NOT NULL UNIQUE)";
        match &self.0 {
            Database::Sqlite(pool) => raw_sql(SQLITE).execute(pool).await.map(drop),
            Database::Postgres(pool) => raw_sql(POSTGRES).execute(pool).await.map(drop),
        }
    }

    /// Whether a commit waits for the disk.
    pub async fn is_durable(&self) -> sqlx::Result<bool> {
        const SQLITE: &str = "SELECT synchronous >= 2 FROM pragma_synchronous";
        const POSTGRES: &str = "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'";
        match &self.0 {
            Database::Sqlite(pool) => query_scalar(SQLITE).fetch_one(pool).await,
            Database::Postgres(pool) => query_scalar(POSTGRES).fetch_one(pool).await,
        }
    }

    /// One statement for one address.
    pub async fn insert(&self, email: &str) -> sqlx::Result<Account> {
        const SQL: &str = "INSERT INTO accounts (email) VALUES ($1) RETURNING id, email";
        // Not `fetch_one`, which on SQLite returns at the first row, before the commit.
        let mut rows = match &self.0 {
            Database::Sqlite(pool) => query_as(SQL).bind(email).fetch_all(pool).await?,
            Database::Postgres(pool) => query_as(SQL).bind(email).fetch_all(pool).await?,
        };
        rows.pop().map(account).ok_or(sqlx::Error::RowNotFound)
    }

    /// Writes every address or none. Gives their rows, in any order.
    pub async fn insert_all(&self, emails: &[String]) -> sqlx::Result<Vec<Account>> {
        self.insert_many(&INSERT_ALL, emails).await
    }

    /// The same, except that it skips the addresses that are taken, and gives no row for them.
    pub async fn insert_free(&self, emails: &[String]) -> sqlx::Result<Vec<Account>> {
        self.insert_many(&INSERT_FREE, emails).await
    }

    async fn insert_many(&self, sql: &ForMany, emails: &[String]) -> sqlx::Result<Vec<Account>> {
        let rows = match &self.0 {
            Database::Sqlite(pool) => {
                // Without a transaction, SQLite may keep the rows that came before a bad one.
                let mut tx = pool.begin().await?;
                let insert = query_as(sql.sqlite).bind(json(emails)?);
                let rows = insert.fetch_all(&mut *tx).await?;
                tx.commit().await?;
                rows
            }
            Database::Postgres(pool) => query_as(sql.postgres).bind(emails).fetch_all(pool).await?,
        };
        Ok(rows.into_iter().map(account).collect())
    }

    /// The whole table.
    pub async fn ids_by_email(&self) -> sqlx::Result<HashMap<String, i64>> {
        const SQL: &str = "SELECT email, id FROM accounts";
        let rows: Vec<(String, i64)> = match &self.0 {
            Database::Sqlite(pool) => query_as(SQL).fetch_all(pool).await?,
            Database::Postgres(pool) => query_as(SQL).fetch_all(pool).await?,
        };
        Ok(rows.into_iter().collect())
    }

    /// Closes the pool, and drops the schema if there is one.
    pub async fn discard(&self) -> anyhow::Result<()> {
        self.0.discard().await
    }
}

fn account((id, email): (i64, String)) -> Account {
    Account { id, email }
}

/// Turns the database's own error for a duplicate into `None`.
pub fn unless_taken(inserted: sqlx::Result<Account>) -> sqlx::Result<Option<Account>> {
    match inserted {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(None),
        other => other.map(Some),
    }
}
