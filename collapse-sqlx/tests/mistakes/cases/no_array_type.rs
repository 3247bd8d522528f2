use collapse_sqlx::sql_collapser;

#[sql_collapser]
async fn name(pool: &sqlx::PgPool, ids: Vec<i64>) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT name FROM users WHERE id = ANY($1)")
        .bind(ids)
        .fetch_one(pool)
        .await
}

fn main() {}
