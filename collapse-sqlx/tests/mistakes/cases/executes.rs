use collapse_sqlx::sql_collapser;

#[sql_collapser]
async fn name(pool: &sqlx::PgPool, id: i64) -> sqlx::Result<String> {
    sqlx::query("DELETE FROM users WHERE id = $1").bind(id).execute(pool).await?;
    Ok(String::new())
}

fn main() {}
