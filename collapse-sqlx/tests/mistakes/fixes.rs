//! Each fix that an error in `cases/` advises, applied. The test is that this compiles.

#![allow(dead_code, reason = "nothing here is called")]

use collapse_runtime::{request_collapser, write_collapser};
use collapse_sqlx::sql_collapser;
use sqlx::{PgPool, query, query_scalar};

// Cases: any_executor invalid_limit locks no_query not_a_literal not_persistent several_statements
// Cases: too_few_values transaction unknown_option
#[sql_collapser]
async fn names(pool: &PgPool, id: i64) -> sqlx::Result<(String, String)> {
    let user = query_scalar("SELECT name FROM users WHERE id = $1")
        .bind(id)
        .fetch_one(pool)
        .await?;
    let team = query_scalar("SELECT name FROM teams WHERE id = $1")
        .bind(id)
        .fetch_one(pool)
        .await?;
    Ok((user, team))
}

// Cases: no_array_type
#[derive(sqlx::Type)]
#[sqlx(transparent)]
struct Id(i64);

#[sql_collapser]
async fn by_own_type(pool: &PgPool, id: Id) -> sqlx::Result<Option<String>> {
    query_scalar("SELECT name FROM users WHERE id = $1")
        .bind(id)
        .fetch_optional(pool)
        .await
}

// Cases: other_database other_placeholder
#[request_collapser(batch = "names_in_sqlite", context(pool), scope = global)]
async fn name_in_sqlite(pool: &sqlx::SqlitePool, id: i64) -> sqlx::Result<String> {
    query_scalar("SELECT name FROM users WHERE id = ?")
        .bind(id)
        .fetch_one(pool)
        .await
}

async fn names_in_sqlite(_: &sqlx::SqlitePool, _: &[i64]) -> sqlx::Result<Vec<(i64, String)>> {
    todo!()
}

// With the options that the errors of `#[write_collapser]` advise for sqlx.
// Cases: executes writes
#[write_collapser(
    batch = "insert_all",
    context(pool),
    scope = global,
    independent,
    split_if = collapse_sqlx::wrote_nothing,
    on_error = |error| collapse_sqlx::copy_error(error)
)]
async fn insert(pool: &PgPool, id: i64) -> sqlx::Result<()> {
    query("INSERT INTO users VALUES ($1)")
        .bind(id)
        .execute(pool)
        .await
        .map(drop)
}

async fn insert_all(_: &PgPool, _: &[i64]) -> sqlx::Result<()> {
    todo!()
}
