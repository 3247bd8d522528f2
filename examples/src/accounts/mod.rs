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

/// Sorted on PostgreSQL, or two batches at once could each wait for an address that the other has.
pub const INSERT_ALL: ForMany = ForMany {
    sqlite: "INSERT INTO accounts (email) SELECT value FROM json_each($1) RETURNING email, id",
    postgres: "INSERT INTO accounts (email) SELECT unnest($1::text[]) ORDER BY 1
        RETURNING email, id",
};

/// Sorted likewise, since another process may be running it too.
pub const INSERT_FREE: ForMany = ForMany {
    // Without the `WHERE`, SQLite would take `ON` for the start of a join's condition.
    sqlite: "INSERT INTO accounts (email) SELECT value FROM json_each($1) WHERE true
        ON CONFLICT (email) DO NOTHING RETURNING email, id",
    postgres: "INSERT INTO accounts (email) SELECT unnest($1::text[]) ORDER BY 1
        ON CONFLICT (email) DO NOTHING RETURNING email, id",
};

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

    /// One statement for one address. Gives its id.
    pub async fn insert(&self, email: &str) -> sqlx::Result<i64> {
        const SQL: &str = "INSERT INTO accounts (email) VALUES ($1) RETURNING id";
        // Not `fetch_one`, which on SQLite returns at the first row, before the commit.
        let ids = match &self.0 {
            Database::Sqlite(pool) => query_scalar(SQL).bind(email).fetch_all(pool).await?,
            Database::Postgres(pool) => query_scalar(SQL).bind(email).fetch_all(pool).await?,
        };
        ids.into_iter().next().ok_or(sqlx::Error::RowNotFound)
    }

    /// One statement, which writes every address or none. Gives their ids, in order.
    pub async fn insert_all(&self, emails: &[String]) -> sqlx::Result<Vec<i64>> {
        // A lone call makes a batch of one, for which the plain statement is quicker.
        if let [email] = emails {
            return Ok(vec![self.insert(email).await?]);
        }
        let ids = self.insert_many(&INSERT_ALL, emails).await?;
        Option::from_iter(ids).ok_or(sqlx::Error::RowNotFound)
    }

    /// One statement, which skips the addresses that are taken. Those get `None`.
    pub async fn insert_free(&self, emails: &[String]) -> sqlx::Result<Vec<Option<i64>>> {
        self.insert_many(&INSERT_FREE, emails).await
    }

    async fn insert_many(
        &self,
        sql: &ForMany,
        emails: &[String],
    ) -> sqlx::Result<Vec<Option<i64>>> {
        let rows: Vec<(String, i64)> = match &self.0 {
            Database::Sqlite(pool) => {
                query_as(sql.sqlite)
                    .bind(json(emails)?)
                    .fetch_all(pool)
                    .await?
            }
            Database::Postgres(pool) => query_as(sql.postgres).bind(emails).fetch_all(pool).await?,
        };
        // Neither database promises an order for `RETURNING`, so each id is found by its address.
        // It is removed, so that an address that is in the batch twice gets it once.
        let mut ids = HashMap::<_, _>::from_iter(rows);
        Ok(emails.iter().map(|email| ids.remove(email)).collect())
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

/// Turns the database's own error for a duplicate into `None`.
pub fn unless_taken(inserted: sqlx::Result<i64>) -> sqlx::Result<Option<i64>> {
    match inserted {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(None),
        other => other.map(Some),
    }
}
