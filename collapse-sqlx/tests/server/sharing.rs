//! Who shares a batch, and the options.

use std::sync::Arc;

use async_trait::async_trait;
use collapse_runtime::{Settings, testing};
use collapse_sqlx::sql_collapser;
use futures_util::future::try_join_all;
use sqlx::postgres::PgHasArrayType;
use sqlx::{Encode, PgPool, Postgres, Type, query_as, query_scalar};

use crate::support::{Database, run};

/// Not `Clone`.
#[derive(Debug, PartialEq, sqlx::FromRow)]
struct User {
    id: i64,
    name: String,
}

#[derive(Clone)]
struct Users {
    pool: PgPool,
}

impl Users {
    #[sql_collapser]
    async fn user(&self, id: i64) -> sqlx::Result<Option<User>> {
        sqlx::query_as("SELECT id, name FROM users WHERE id = $1")
            .bind(id)
            .fetch_optional(&self.pool)
            .await
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn clones_of_a_pool_share_a_batch_and_other_pools_do_not() {
    let (east, west) = (Database::start().await, Database::start().await);
    run(&west.pool, "UPDATE users SET name = 'west'").await;
    let watch = testing::strict();
    let name = async |database: &Database, id| {
        let pool = database.pool.clone();
        Users { pool }.user(id).await.unwrap().unwrap().name
    };
    let names = tokio::join!(
        name(&east, 1),
        name(&east, 2),
        name(&east, 1),
        name(&west, 1)
    );
    assert_eq!(
        <[String; 4]>::from(names),
        ["user 1", "user 2", "user 1", "west"]
    );

    let mut sizes = watch.batch_sizes("server::sharing::Users::user");
    sizes.sort_unstable();
    assert_eq!((sizes, watch.bodies()), (vec![1, 2], 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_query_in_a_body_is_collapsed_and_the_rest_runs_in_each_caller() {
    #[sql_collapser(name = "profile")]
    async fn profile(pool: &PgPool, name: String) -> sqlx::Result<(i64, i64)> {
        let id: i64 = query_scalar("SELECT id FROM users WHERE name = $1")
            .bind(name)
            .fetch_one(pool)
            .await?;
        sqlx::query("INSERT INTO visits (who) VALUES ($1)")
            .bind(id)
            .execute(pool)
            .await?;
        tokio::try_join!(
            query_scalar("SELECT count(*) FROM posts WHERE author = $1")
                .bind(id)
                .fetch_one(pool),
            query_scalar("SELECT count(*) FROM users WHERE boss = $1")
                .bind(id)
                .fetch_one(pool),
        )
    }

    let database = Database::start().await;
    let pool = &database.pool;
    let watch = testing::strict();
    let profiles = try_join_all([1, 11, 1].map(|id| profile(pool, format!("user {id}")))).await;
    assert_eq!(profiles.unwrap(), [(8, 3), (0, 0), (8, 3)]);
    assert_eq!(
        (
            watch.stats("profile").calls,
            watch.batch_sizes("profile")[0],
            watch.bodies()
        ),
        (9, 2, 0)
    );
    assert_eq!(
        3_i64,
        query_scalar::<_, i64>("SELECT count(*) FROM visits")
            .fetch_one(pool)
            .await
            .unwrap()
    );
}

#[async_trait]
trait Names {
    async fn name(self: Arc<Self>, region: &str, id: i64) -> sqlx::Result<String>;
}

#[async_trait]
impl Names for Users {
    #[sql_collapser(partition_by = region, when = id < 10 && !self.pool.is_closed(), max_batch_size = 2)]
    async fn name(self: Arc<Self>, region: &str, id: i64) -> sqlx::Result<String> {
        // The options have read the arguments, and not these.
        let (region, id) = (region.is_empty(), id + 10);
        assert!(!region);
        query_scalar("SELECT name FROM users WHERE id = $1")
            .bind(id)
            .fetch_one(&self.pool)
            .await
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn options_read_the_arguments() {
    let database = Database::start().await;
    let users = Arc::new(Users {
        pool: database.pool.clone(),
    });
    let watch = testing::strict();
    let calls = [("eu", 1), ("us", 2), ("eu", 3), ("eu", 4), ("eu", 10)];
    let names = try_join_all(calls.map(|(region, id)| users.clone().name(region, id))).await;
    assert_eq!(
        names.unwrap(),
        calls.map(|(_, id)| format!("user {}", id + 10))
    );

    let mut sizes = watch.batch_sizes("name");
    sizes.sort_unstable();
    assert_eq!((sizes, watch.bodies()), (vec![1, 1, 2], 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn values_of_different_types_never_merge() {
    #[sql_collapser]
    async fn is_one<T>(pool: &PgPool, value: T) -> sqlx::Result<bool>
    where
        T: for<'q> Encode<'q, Postgres> + Type<Postgres> + PgHasArrayType,
    {
        query_scalar("SELECT $1 = 1")
            .bind(value)
            .fetch_one(pool)
            .await
    }

    let database = Database::start().await;
    // sqlx itself tells prepared statements apart only by their text.
    let options = (*database.pool.connect_options())
        .clone()
        .statement_cache_capacity(0);
    let pool = &PgPool::connect_with(options).await.unwrap();
    let watch = testing::strict();
    let same_bytes = 1.0_f32.to_bits() as i32;
    let answers = tokio::try_join!(
        is_one(pool, 1.0_f32),
        is_one(pool, same_bytes),
        is_one(pool, 1)
    );
    assert_eq!((answers.unwrap(), watch.bodies()), ((true, false, true), 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn verify_and_settings_apply() {
    #[sql_collapser(name = "verified", verify = 1)]
    async fn nickname(pool: &PgPool, id: i64) -> sqlx::Result<Option<Option<String>>> {
        query_scalar("SELECT nickname FROM users WHERE boss = $1 ORDER BY id")
            .bind(id)
            .fetch_optional(pool)
            .await
    }

    #[sql_collapser(verify = 1)]
    async fn clock(pool: &PgPool, id: i64) -> sqlx::Result<(String, i64)> {
        query_as("SELECT now()::text, $1 AS id")
            .bind(id)
            .fetch_one(pool)
            .await
    }

    let database = Database::start().await;
    let pool = &database.pool;
    let watch = testing::watch();
    let nicknames = || try_join_all([1, 2, 99].map(|id| nickname(pool, id)));
    assert_eq!(nicknames().await.unwrap(), [Some(None), Some(None), None]);
    try_join_all([1, 2].map(|id| clock(pool, id)))
        .await
        .unwrap();
    let counts = |name| (watch.stats(name).verified, watch.stats(name).mismatches);
    assert_eq!((counts("verified"), counts("clock")), ((3, 0), (2, 2)));

    Settings::new().enabled(false).apply_to("verified").unwrap();
    assert_eq!(nicknames().await.unwrap(), [Some(None), Some(None), None]);
    assert_eq!(watch.batch_sizes("verified"), [3]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_function_of_the_users_that_changes_the_statement_is_not_batched() {
    type Query = sqlx::query::QueryScalar<'static, Postgres, i64, sqlx::postgres::PgArguments>;

    fn query_scalar(text: &str) -> Query {
        sqlx::query_scalar(sqlx::AssertSqlSafe(format!("{text} + 100")))
    }

    #[sql_collapser]
    async fn number(pool: &PgPool, id: i64) -> sqlx::Result<i64> {
        query_scalar("SELECT $1").bind(id).fetch_one(pool).await
    }

    let database = Database::start().await;
    let numbers = try_join_all([1, 2].map(|id| number(&database.pool, id))).await;
    assert_eq!(numbers.unwrap(), [101, 102]);
}
