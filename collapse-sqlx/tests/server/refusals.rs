//! Statements that only the server can tell must not be batched.

use std::collections::HashSet;
use std::time::Duration;

use collapse_runtime::testing;
use collapse_sqlx::sql_collapser;
use futures_util::future::{join_all, try_join_all};
use sqlx::postgres::{PgHasArrayType, PgTypeInfo};
use sqlx::{PgPool, query_as, query_scalar};

use crate::support::{Database, Log, run};

const REFUSED: &str = "every call runs its own query";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn equal_calls_of_a_volatile_statement_each_run_it_once() {
    let database = Database::start().await;
    let (log, _guard) = Log::start();
    macro_rules! check {
        ($($text:literal $(, $option:meta)?;)+) => {$({
            #[sql_collapser($($option)?)]
            async fn volatile(pool: &PgPool) -> sqlx::Result<String> {
                query_scalar($text).bind(1_i64).fetch_one(pool).await
            }
            let mut seen = HashSet::new();
            for _ in 0..2 {
                seen.extend(try_join_all((0..5).map(|_| volatile(&database.pool))).await.unwrap());
            }
            assert_eq!(seen.len(), 10, $text);
        })+};
    }
    check! {
        "SELECT nextval('tickets')::text WHERE $1 = 1";
        "SELECT (SELECT gen_random_uuid()::text) WHERE $1 = 1";
        "SELECT ticket::text FROM next_ticket WHERE $1 = 1";
        "SELECT visit($1)::text";
        // No batch is ever sent, so the server is never asked.
        "SELECT visit($1)::text", min_batch_size = 2;
    }
    let counts = query_as("SELECT count(*), nextval('tickets') FROM visits");
    assert_eq!(
        (20_i64, 21_i64),
        counts.fetch_one(&database.pool).await.unwrap()
    );
    assert_eq!(
        (log.lines_with(REFUSED), log.lines_with("volatile function")),
        (4, 4)
    );
}

/// Checks the answers for 1, 3 and 99, that later calls send no batch, and that the reason is logged once.
async fn assert_refused<R: std::fmt::Debug + PartialEq, F: Future<Output = sqlx::Result<R>>>(
    reason: &str,
    expected: [R; 3],
    call: impl Fn(i64) -> F,
) {
    let (log, _guard) = Log::start();
    let watch = testing::watch();
    for _ in 0..3 {
        assert_eq!(try_join_all([1, 3, 99].map(&call)).await.unwrap(), expected);
    }
    assert_eq!(watch.functions()[0].batches, 1, "{reason}");
    assert_eq!(
        (log.lines_with(REFUSED), log.lines_with(reason)),
        (1, 1),
        "{reason}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_cannot_be_batched_is_logged_once_and_still_answered() {
    #[sql_collapser]
    async fn sum(pool: &PgPool, id: i64) -> sqlx::Result<i64> {
        query_scalar("SELECT sum($1)::int8 FROM users")
            .bind(id)
            .fetch_one(pool)
            .await
    }

    #[sql_collapser]
    async fn locked(pool: &PgPool, id: i64) -> sqlx::Result<Option<i64>> {
        query_scalar("SELECT id FROM locked_users WHERE id = $1")
            .bind(id)
            .fetch_optional(pool)
            .await
    }

    #[sql_collapser]
    async fn blank(pool: &PgPool, id: i64) -> sqlx::Result<Option<(Option<i32>,)>> {
        query_as("SELECT length(nickname) FROM users WHERE id = $1")
            .bind(id)
            .fetch_optional(pool)
            .await
    }

    #[sql_collapser]
    async fn filtered(pool: &PgPool, id: i64) -> sqlx::Result<i64> {
        query_scalar("SELECT count(*) FROM large WHERE $1 IS NULL OR id = $1")
            .bind(id)
            .fetch_one(pool)
            .await
    }

    #[derive(sqlx::Type)]
    #[sqlx(type_name = "citext", no_pg_array)]
    struct Mail(String);

    impl PgHasArrayType for Mail {
        fn array_type_info() -> PgTypeInfo {
            String::array_type_info()
        }
    }

    #[sql_collapser]
    async fn by_mail(pool: &PgPool, id: i64) -> sqlx::Result<Option<i64>> {
        let mail = Mail(format!("USER{id}@example.com"));
        query_scalar("SELECT id FROM users WHERE mail = $1")
            .bind(mail)
            .fetch_optional(pool)
            .await
    }

    let database = Database::start().await;
    let pool = &database.pool;
    run(pool, "CREATE TABLE large AS SELECT generate_series(1, 50000)::int8 id; CREATE INDEX by_id ON large (id); ANALYZE").await;
    let (found, lengths) = (
        [Some(1), Some(3), None],
        [Some((Some(6),)), Some((None,)), None],
    );
    assert_refused(
        "aggregate functions are not allowed",
        [30, 90, 2970],
        |id| sum(pool, id),
    )
    .await;
    assert_refused("locks rows", found, |id| locked(pool, id)).await;
    assert_refused("NULL in every column", lengths, |id| blank(pool, id)).await;
    assert_refused("the index by_id", [1, 1, 1], |id| filtered(pool, id)).await;
    assert_refused("`PgHasArrayType` of $1", found, |id| by_mail(pool, id)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_verdict_follows_a_migration() {
    #[sql_collapser(max_wait_ms = 60_000)]
    async fn doubled(pool: &PgPool, id: i64) -> sqlx::Result<i64> {
        query_scalar("SELECT doubled($1)")
            .bind(id)
            .fetch_one(pool)
            .await
    }

    let database = Database::start().await;
    let pool = &database.pool;
    let bodies_after = async |seconds| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
        let watch = testing::watch();
        assert_eq!(
            try_join_all([1, 2].map(|id| doubled(pool, id)))
                .await
                .unwrap(),
            [2, 4]
        );
        assert_eq!(watch.batch_sizes("doubled"), [2]);
        watch.bodies()
    };

    for answer in join_all([1, 2].map(|id| doubled(pool, id))).await {
        assert_eq!(
            answer
                .unwrap_err()
                .as_database_error()
                .unwrap()
                .code()
                .unwrap(),
            "42883"
        );
    }
    run(
        pool,
        "CREATE FUNCTION doubled(int8) RETURNS int8 STABLE LANGUAGE sql AS 'SELECT 2 * $1'",
    )
    .await;
    assert_eq!(bodies_after(5).await, 0);
    run(pool, "ALTER FUNCTION doubled VOLATILE").await;
    assert_eq!(bodies_after(60).await, 2);
}
