//! The recipe for an insert that returns ids.

use std::sync::Arc;

use collapse_runtime::write_collapser;
use collapse_sqlx::{copy_error, wrote_nothing};
use sqlx::{PgPool, query_as};

pub struct Users(pub PgPool);

impl Users {
    /// Gives the new row: its id and its address.
    #[write_collapser(
        batch = "insert_all",
        unique_by = email,
        row_key = |row| row.1,
        on_missing = || sqlx::Error::RowNotFound,
        split_if = wrote_nothing,
        on_error = |error| copy_error(error)
    )]
    pub async fn insert(self: &Arc<Self>, email: &str) -> sqlx::Result<(i64, String)> {
        let insert = query_as("INSERT INTO users (email) VALUES ($1) RETURNING id, email");
        insert.bind(email).fetch_one(&self.0).await
    }

    async fn insert_all(&self, emails: &[String]) -> sqlx::Result<Vec<(i64, String)>> {
        let insert = query_as(
            "WITH t AS (SELECT set_config('lock_timeout', '100ms', true))
             INSERT INTO users (email) SELECT unnest($1::text[]) FROM t RETURNING id, email",
        );
        insert.bind(emails).fetch_all(&self.0).await
    }
}
