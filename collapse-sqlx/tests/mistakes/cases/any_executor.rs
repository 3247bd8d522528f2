use collapse_sqlx::sql_collapser;

#[sql_collapser]
async fn name(executor: impl sqlx::PgExecutor<'_>, id: i64) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT name FROM users WHERE id = $1")
        .bind(id)
        .fetch_one(executor)
        .await
}

fn main() {}
