//! After which errors a statement has written nothing, and what a time-out covers.

use collapse_sqlx::wrote_nothing;
use sqlx::{AssertSqlSafe, Executor, PgPool, Postgres, query_scalar, raw_sql};

use super::{long_text, sqlstate, start};
use crate::cluster::until;

/// Each statement here writes wallet 1 or a user first, and then meets its error.
const ADD_TO_BOTH: &str = "UPDATE wallets SET cents = cents + 1 WHERE id IN (1, 2)";

async fn assert_refused(error: sqlx::Error, code: &str, pool: &PgPool) {
    assert_eq!(sqlstate(&error), code);
    assert!(wrote_nothing(&error), "{code}");
    let written = query_scalar::<_, i64>(
        "SELECT cents + (SELECT count(*) FROM users) FROM wallets WHERE id = 1",
    );
    assert_eq!(written.fetch_one(pool).await.unwrap(), 0, "{code}");
}

async fn run<'c>(on: impl Executor<'c, Database = Postgres>, sql: &str) -> sqlx::Result<()> {
    raw_sql(AssertSqlSafe(sql)).execute(on).await.map(drop)
}

/// Waits until a statement waits for a lock.
async fn blocked(pool: &PgPool) {
    const SQL: &str = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)";
    until(async || query_scalar(SQL).fetch_one(pool).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn a_statement_that_fails_midway_keeps_none_of_its_rows() {
    let (_cluster, pool) = start(&[]).await;

    let twice =
        "INSERT INTO wallets VALUES (1, 1), (1, 1) ON CONFLICT (id) DO UPDATE SET cents = 1";
    assert_refused(run(&pool, twice).await.unwrap_err(), "21000", &pool).await;

    let insert = sqlx::query("INSERT INTO users (email) VALUES ('a'), ($1)");
    let too_long = insert.bind(long_text(&pool).await).execute(&pool).await;
    assert_refused(too_long.unwrap_err(), "54000", &pool).await;

    let mut holder = pool.begin().await.unwrap();
    let lock = "UPDATE wallets SET cents = 0 WHERE id = 2";
    run(&mut *holder, lock).await.unwrap();
    let impatient = format!("SET LOCAL lock_timeout = '10ms'; {ADD_TO_BOTH}");
    assert_refused(run(&pool, &impatient).await.unwrap_err(), "55P03", &pool).await;

    let isolated = format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {ADD_TO_BOTH}");
    let (overtaken, ()) = tokio::join!(run(&pool, &isolated), async {
        blocked(&pool).await;
        holder.commit().await.unwrap();
    });
    assert_refused(overtaken.unwrap_err(), "40001", &pool).await;

    // The holder never looks for the deadlock, so the statement is the one to find it and give up.
    let mut holder = pool.begin().await.unwrap();
    let lock = format!("SET LOCAL deadlock_timeout = '1h'; {lock}");
    run(&mut *holder, &lock).await.unwrap();
    let patient = format!("SET LOCAL deadlock_timeout = '3s'; {ADD_TO_BOTH}");
    let (deadlocked, ()) = tokio::join!(run(&pool, &patient), async {
        blocked(&pool).await;
        let lock = "SELECT FROM wallets WHERE id = 1 FOR UPDATE";
        run(&mut *holder, lock).await.unwrap();
    });
    assert_refused(deadlocked.unwrap_err(), "40P01", &pool).await;
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn statement_timeout_does_not_cover_the_commit() {
    let (_cluster, pool) = start(&[]).await;
    let slow = "
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER in_statement AFTER INSERT ON devices
            FOR EACH ROW EXECUTE FUNCTION slow();
        CREATE CONSTRAINT TRIGGER in_commit AFTER INSERT ON users INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION slow()";
    run(&pool, slow).await.unwrap();
    let mut connection = pool.acquire().await.unwrap();
    let limit = "SET statement_timeout = '1s'";
    run(&mut *connection, limit).await.unwrap();

    let insert = sqlx::query("INSERT INTO devices VALUES (1, 'up')");
    let cancelled = insert.execute(&mut *connection).await.unwrap_err();
    assert_eq!(sqlstate(&cancelled), "57014");
    let insert = sqlx::query("INSERT INTO users (email) VALUES ('a')");
    insert.execute(&mut *connection).await.unwrap();
}
