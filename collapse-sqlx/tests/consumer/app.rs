//! The program that `.ci/sqlx` builds outside the checkout, on the lowest sqlx. It is given a server's URL.

use sqlx::PgPool;

#[derive(sqlx::Type)]
#[sqlx(type_name = "mood", rename_all = "lowercase")]
enum Mood {
    Sad,
    Glad,
}

// In these, `now()` is when the statement began. So it is equal for calls that shared a batch.

#[collapse_sqlx::sql_collapser]
async fn double(pool: &PgPool, number: i64) -> sqlx::Result<(i64, String)> {
    let row = sqlx::query!(
        r#"SELECT 2 * $1::int8 AS "double!", now()::text AS "time!""#,
        number
    )
    .fetch_one(pool)
    .await?;
    Ok((row.double, row.time))
}

#[collapse_sqlx::sql_collapser]
async fn is_glad(pool: &PgPool, mood: Mood) -> sqlx::Result<(bool, String)> {
    sqlx::query_as("SELECT $1 = 'glad', now()::text")
        .bind(mood)
        .fetch_one(pool)
        .await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> sqlx::Result<()> {
    let pool = &PgPool::connect(&std::env::args().nth(1).unwrap()).await?;
    let (a, b) = tokio::try_join!(double(pool, 1), double(pool, 2))?;
    assert_eq!((a.0, b.0, a.1), (2, 4, b.1));

    let schema = "DROP TYPE IF EXISTS mood; CREATE TYPE mood AS ENUM ('sad', 'glad')";
    sqlx::raw_sql(schema).execute(pool).await?;
    let (a, b) = tokio::try_join!(is_glad(pool, Mood::Sad), is_glad(pool, Mood::Glad))?;
    assert_eq!((a.0, b.0, a.1), (false, true, b.1));
    Ok(())
}
