//! `wrote_nothing` and `copy_error`, on the server's real errors.

use collapse_sqlx::{copy_error, wrote_nothing};
use sqlx::error::ErrorKind;
use sqlx::{PgPool, query, query_scalar};

use crate::support::{Database, run};

async fn failure(pool: &PgPool, text: &'static str) -> sqlx::Error {
    query(text).execute(pool).await.unwrap_err()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nothing_is_written_when_it_says_so() {
    let database = Database::start().await;
    let pool = &database.pool;
    run(pool, "
        CREATE TABLE items (id int PRIMARY KEY, tag text UNIQUE, boss int REFERENCES items INITIALLY DEFERRED);
        CREATE VIEW few_items AS SELECT * FROM items WHERE id < 5 WITH CHECK OPTION;
        CREATE FUNCTION fail(text) RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE USING ERRCODE = $1; END';
        INSERT INTO items VALUES (0)").await;
    let mut holder = pool.begin().await.unwrap();
    query("SELECT FROM items FOR UPDATE")
        .execute(&mut *holder)
        .await
        .unwrap();

    for (code, text) in [
        (
            "21000",
            "INSERT INTO items VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET tag = 'a'",
        ),
        (
            "22012",
            "INSERT INTO items SELECT 1 / i FROM generate_series(1, 0, -1) i",
        ),
        ("23505", "INSERT INTO items VALUES (1), (1)"),
        (
            "23503",
            "INSERT INTO items VALUES (1, 'a', NULL), (2, 'b', 9)",
        ),
        ("40001", "INSERT INTO items VALUES (1), (fail('40001'))"),
        ("40P01", "INSERT INTO items VALUES (1), (fail('40P01'))"),
        ("44000", "INSERT INTO few_items VALUES (1), (9)"),
        (
            "54000",
            "INSERT INTO items VALUES (1, 'a'), (2, (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 200) i))",
        ),
        (
            "55P03",
            "INSERT INTO items VALUES (1), ((SELECT id FROM items WHERE id = 0 FOR UPDATE NOWAIT))",
        ),
        ("P0001", "INSERT INTO items VALUES (1), (fail('P0001'))"),
    ] {
        let error = failure(pool, text).await;
        assert_eq!(error.as_database_error().unwrap().code().unwrap(), code);
        assert!(wrote_nothing(&error), "{code}");
        let count = query_scalar::<_, i64>("SELECT count(*) FROM items");
        assert_eq!(count.fetch_one(pool).await.unwrap(), 1, "{code}");
    }

    for text in [
        "SELECT fail('40003')",
        "SELECT fail('57014')",
        "SELECT pg_terminate_backend(pg_backend_pid())",
    ] {
        assert!(!wrote_nothing(&failure(pool, text).await), "{text}");
    }
    assert!(!wrote_nothing(&sqlx::Error::Io(
        std::io::ErrorKind::UnexpectedEof.into()
    )));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_keeps_what_callers_match_on() {
    let database = Database::start().await;
    let error = failure(&database.pool, "UPDATE posts SET id = 1").await;
    let copy = copy_error(&error);
    assert_eq!(copy.to_string(), error.to_string());
    let copy = copy.as_database_error().unwrap();
    assert_eq!(
        (copy.code().unwrap().as_ref(), copy.kind()),
        ("23505", ErrorKind::UniqueViolation)
    );
    assert_eq!(
        (copy.table(), copy.constraint()),
        (Some("posts"), Some("posts_pkey"))
    );

    let lost = copy_error(&sqlx::Error::Io(std::io::ErrorKind::BrokenPipe.into()));
    assert!(
        matches!(lost, sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::BrokenPipe)
    );
}
