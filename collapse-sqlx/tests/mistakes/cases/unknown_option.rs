use collapse_sqlx::sql_collapser;

#[sql_collapser(batch = "names")]
async fn name(pool: &sqlx::PgPool, id: i64) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT name FROM users WHERE id = $1")
        .bind(id)
        .fetch_one(pool)
        .await
}

fn main() {}
