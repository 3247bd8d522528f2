//! The recipes of `docs/write-recipes.md`, and what that page says of PostgreSQL.

mod counter;
mod errors;
mod insert;
mod upsert;

use std::sync::Arc;
use std::time::Duration;

use collapse_runtime::testing;
use futures_util::future::join_all;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, query_as, query_scalar, raw_sql};
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::counter::Wallets;
use self::insert::Users;
use self::upsert::Devices;
use crate::cluster::{Cluster, PATIENCE};

const TABLES: &str = "
    CREATE TABLE users (id bigserial PRIMARY KEY, email text NOT NULL UNIQUE);
    CREATE TABLE devices (id int8 PRIMARY KEY, status text NOT NULL);
    CREATE TABLE wallets (id int8 PRIMARY KEY, cents int8 NOT NULL CHECK (cents >= 0));
    INSERT INTO wallets SELECT generate_series(1, 100), 0";

/// Too long for an index, even when it is compressed.
async fn long_text(pool: &PgPool) -> String {
    let text = query_scalar("SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n");
    text.fetch_one(pool).await.unwrap()
}

async fn connect(cluster: &Cluster) -> PgPool {
    let options = PgPoolOptions::new().max_connections(8);
    options.connect(&cluster.url).await.unwrap()
}

async fn start(settings: &[&str]) -> (Cluster, PgPool) {
    let cluster = Cluster::start_with(settings);
    let pool = connect(&cluster).await;
    raw_sql(TABLES).execute(&pool).await.unwrap();
    (cluster, pool)
}

fn sqlstate(error: &sqlx::Error) -> String {
    let code = error.as_database_error().and_then(|error| error.code());
    code.unwrap_or_else(|| panic!("{error}")).into_owned()
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn each_insert_gets_its_own_id_or_its_own_error() {
    let (_cluster, pool) = start(&[]).await;
    let (users, watch) = (Arc::new(Users(pool.clone())), testing::watch());
    let too_long = long_text(&pool).await;

    let rows = join_all(["c", "taken", "a"].map(|email| users.insert(email))).await;
    assert_eq!((watch.batch_sizes("insert"), watch.bodies()), (vec![3], 0));
    let emails = ["z", "taken", "y", &too_long, "x", "w"];
    let later = join_all(emails.map(|email| users.insert(email))).await;

    let table = query_as("SELECT id, email FROM users").fetch_all(&pool);
    let table: Vec<(i64, String)> = table.await.unwrap();
    let row = |email| Ok(table.iter().find(|row| row.1 == email).unwrap().clone());
    let results = rows.into_iter().chain(later);
    let results = Vec::from_iter(results.map(|result| result.map_err(|it| sqlstate(&it))));
    let (taken, long) = (Err("23505".to_owned()), Err("54000".to_owned()));
    assert_eq!(results[..3], [row("c"), row("taken"), row("a")]);
    assert_eq!(
        results[3..],
        [row("z"), taken, row("y"), long, row("x"), row("w")]
    );
    assert_eq!(table.len(), 7);
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn two_upserts_of_one_row_fail_nobody() {
    let (_cluster, pool) = start(&[]).await;
    let (devices, watch) = (Arc::new(Devices(pool.clone())), testing::strict());

    let ids = [1, 2, 3, 4, 5, 6, 7, 8, 9, 1];
    let results = join_all(ids.map(|id| devices.report(id, "up"))).await;
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    assert_eq!((watch.batch_sizes("report"), watch.bodies()), (vec![9], 1));
    let up = query_scalar::<_, i64>("SELECT count(*) FROM devices WHERE status = 'up'");
    assert_eq!(up.fetch_one(&pool).await.unwrap(), 9);
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn ten_increments_of_one_row_add_ten_and_each_sees_its_own_balance() {
    let (_cluster, pool) = start(&[]).await;
    let (wallets, watch) = (Arc::new(Wallets(pool)), testing::strict());

    let ids = [1; 10].into_iter().chain([2, 999]);
    let results = join_all(ids.map(|id| wallets.add(id, 1))).await;
    let mut rows = Vec::from_iter(results.into_iter().map(Result::unwrap));
    assert_eq!(rows.split_off(10), [Some((2, 1)), None]);
    rows.sort_unstable();
    assert_eq!(rows, Vec::from_iter((1..=10).map(|cents| Some((1, cents)))));
    assert_eq!(watch.batch_sizes("add")[0], 3);
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn replicas_that_write_the_same_rows_in_opposite_orders_do_not_deadlock() {
    // So short that the server would find a deadlock, and count it, before a statement gave up.
    let (cluster, pool) = start(&["deadlock_timeout=5ms"]).await;
    let (pools, watch) = ([pool.clone(), connect(&cluster).await], testing::watch());

    for _ in 0..10 {
        let mut calls = JoinSet::new();
        for (pool, is_reversed) in pools.iter().zip([false, true]) {
            let (wallets, devices) = (
                Arc::new(Wallets(pool.clone())),
                Arc::new(Devices(pool.clone())),
            );
            for id in (1..=100).map(|id| if is_reversed { 101 - id } else { id }) {
                let (wallets, devices) = (wallets.clone(), devices.clone());
                calls.spawn(async move { wallets.add(id, 1).await.map(drop) });
                calls.spawn(async move { devices.report(id, "up").await });
            }
        }
        calls.join_all().await.into_iter().for_each(Result::unwrap);
    }

    let right = query_scalar::<_, i64>("SELECT count(*) FROM wallets WHERE cents = 20");
    assert_eq!(right.fetch_one(&pool).await.unwrap(), 100);
    assert!(watch.stats("add").keys > 1000 && watch.stats("report").keys > 1000);
    // A backend reports its counts when it ends, at the latest.
    join_all(pools.iter().map(PgPool::close)).await;
    let deadlocks = query_scalar::<_, i64>("SELECT sum(deadlocks)::int8 FROM pg_stat_database");
    assert_eq!(
        deadlocks.fetch_one(&connect(&cluster).await).await.unwrap(),
        0
    );
}

/// Runs `lock` in a transaction that awaits `free` before it commits, while `locked` waits for it.
/// The two writes share a batch, which closes a cycle that the database cannot see.
async fn holder_ends<T>(
    pool: &PgPool,
    lock: &'static str,
    locked: impl Future<Output = sqlx::Result<T>>,
    free: impl Future<Output = sqlx::Result<T>>,
) {
    let watch = testing::watch();
    let mut transaction = pool.begin().await.unwrap();
    raw_sql(lock).execute(&mut *transaction).await.unwrap();
    let holder = async {
        free.await?;
        transaction.rollback().await
    };
    let both = timeout(PATIENCE, async { tokio::try_join!(holder, locked) });
    both.await.expect("a deadlock").unwrap();
    let [stats] = &watch.functions()[..] else {
        panic!("{watch:?}")
    };
    assert_eq!((stats.keys, stats.split_batches, watch.bodies()), (2, 1, 2));
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn a_caller_that_holds_a_lock_can_await_a_write_of_another_row() {
    let (_cluster, pool) = start(&[]).await;

    let wallets = Arc::new(Wallets(pool.clone()));
    let lock = "UPDATE wallets SET cents = 5 WHERE id = 1";
    holder_ends(&pool, lock, wallets.add(1, 1), wallets.add(2, 1)).await;
    let devices = Arc::new(Devices(pool.clone()));
    let lock = "INSERT INTO devices VALUES (1, 'new')";
    holder_ends(
        &pool,
        lock,
        devices.report(1, "up"),
        devices.report(2, "up"),
    )
    .await;
    let users = Arc::new(Users(pool.clone()));
    let lock = "INSERT INTO users (email) VALUES ('a')";
    holder_ends(&pool, lock, users.insert("a"), users.insert("b")).await;
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn a_locked_row_holds_up_one_batch_and_then_only_its_own_writers() {
    let (_cluster, pool) = start(&[]).await;
    let (wallets, watch) = (Arc::new(Wallets(pool.clone())), testing::watch());
    let mut transaction = pool.begin().await.unwrap();
    let lock = raw_sql("SELECT FROM wallets WHERE id = 1 FOR UPDATE");
    lock.execute(&mut *transaction).await.unwrap();

    let mut blocked = JoinSet::new();
    for _ in 0..3 {
        let same = wallets.clone();
        blocked.spawn(async move { same.add(1, 1).await });
        let others = timeout(PATIENCE, join_all((2..=8).map(|id| wallets.add(id, 1))));
        assert!(others.await.unwrap().iter().all(Result::is_ok));
    }
    assert_eq!(watch.stats("add").failed_batches, 1);
    let early = timeout(Duration::from_millis(10), blocked.join_next());
    assert!(early.await.is_err());

    transaction.commit().await.unwrap();
    let balances = blocked.join_all().await.into_iter().map(Result::unwrap);
    assert_eq!(balances.max(), Some(Some((1, 3))));
}
