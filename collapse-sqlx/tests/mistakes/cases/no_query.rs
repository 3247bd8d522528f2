use collapse_sqlx::sql_collapser;

#[sql_collapser]
async fn name(id: i64) -> sqlx::Result<String> {
    Ok(id.to_string())
}

fn main() {}
