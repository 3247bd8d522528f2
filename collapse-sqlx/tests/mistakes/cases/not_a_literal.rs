use collapse_sqlx::sql_collapser;

#[sql_collapser]
async fn name(pool: &sqlx::PgPool, id: i64) -> sqlx::Result<String> {
    const TEXT: &str = "SELECT name FROM users WHERE id = $1";
    sqlx::query_scalar(TEXT)
        .bind(id)
        .fetch_one(pool)
        .await
}

fn main() {}
