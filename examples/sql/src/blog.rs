//! An ordinary axum and sqlx service. Its only change is the attribute.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use collapse_sqlx::sql_collapser;
use serde::Serialize;
use sqlx::{FromRow, PgPool, query_as, query_scalar};

#[derive(Serialize)]
struct Page {
    author: String,
    latest: Vec<Post>,
}

#[derive(FromRow, Serialize)]
struct Post {
    id: i64,
    title: String,
}

pub fn router(pool: PgPool) -> Router {
    Router::new()
        .route("/authors/{id}", get(show))
        .with_state(pool)
}

async fn show(State(pool): State<PgPool>, Path(id): Path<i64>) -> Result<Json<Page>, StatusCode> {
    match page(&pool, id).await {
        Ok(page) => Ok(Json(page)),
        Err(sqlx::Error::RowNotFound) => Err(StatusCode::NOT_FOUND),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

#[sql_collapser]
async fn page(pool: &PgPool, id: i64) -> sqlx::Result<Page> {
    let author = query_scalar("SELECT name FROM authors WHERE id = $1")
        .bind(id)
        .fetch_one(pool)
        .await?;
    let latest = query_as(
        "SELECT id, title FROM posts WHERE author = $1 AND NOT is_draft ORDER BY id DESC LIMIT 3",
    )
    .bind(id)
    .fetch_all(pool)
    .await?;
    Ok(Page { author, latest })
}
