use collapse_sqlx::sql_collapser;

#[sql_collapser]
async fn name(pool: &sqlx::PgPool, id: i64) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT name FROM users WHERE id IN ($1, $2)")
        .bind(id)
        .fetch_one(pool)
        .await
}

fn main() {}
