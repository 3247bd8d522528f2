//! The PostgreSQL tests start a cluster of their own, and are ignored unless asked for:
//!
//!     cargo test --workspace --example signups -- --include-ignored

#[path = "../../tests/databases/tests/cluster/mod.rs"]
mod cluster;

use collapse_examples::database::Database;
use futures_util::future::join_all;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, PgConnection, SqlitePool, query_scalar, raw_sql};

use self::cluster::{Cluster, until};
use super::*;

async fn empty(accounts: &Accounts) -> Arc<Signups> {
    accounts.reset().await.unwrap();
    let (accounts, statements) = (accounts.clone(), AtomicU64::new(0));
    Arc::new(Signups {
        accounts,
        statements,
    })
}

async fn works_on(accounts: &Accounts) {
    let emails = ["a", "b", "c", "d", "e", "taken", "x", "y"];
    let signups = empty(accounts).await;
    accounts.insert("taken").await.unwrap();
    let results = join_all(emails.map(|email| signups.halving(email))).await;
    let table = accounts.ids_by_email().await.unwrap();
    let expected = emails.map(|email| (email != "taken").then(|| table[email]));
    let results = results
        .into_iter()
        .map(|result| unless_taken(result).unwrap().map(|account| account.id));
    assert_eq!(Vec::from_iter(results), expected);
    // The batch, its halves, the second one's halves, and the bodies of "e" and "taken".
    assert_eq!(signups.statements.load(Relaxed), 7);

    let signups = empty(accounts).await;
    accounts.insert("taken").await.unwrap();
    let results = join_all(["b", "taken", "a"].map(|email| signups.skipping(email))).await;
    let table = accounts.ids_by_email().await.unwrap();
    let ids = results.into_iter().map(|it| it.unwrap().map(|it| it.id));
    assert_eq!(
        Vec::from_iter(ids),
        [Some(table["b"]), None, Some(table["a"])]
    );
    assert_eq!(signups.statements.load(Relaxed), 1);

    let more_than_can_be_bound = Vec::from_iter((0..70_000).map(|n| n.to_string()));
    let ids = accounts.insert_all(&more_than_can_be_bound).await.unwrap();
    assert_eq!(ids.len(), 70_000);

    let rush = Rush {
        clients: NonZeroUsize::new(200).unwrap(),
        duplicate_percent: 20,
        duration: Duration::from_millis(100),
    };
    for (way, _) in WAYS {
        let (checked, _) = run(accounts, rush, way).await.unwrap();
        assert!(checked.duplicates > 0, "{way:?}");
    }
}

#[tokio::test]
async fn each_caller_gets_its_own_id_or_its_own_error_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let accounts = Accounts::sqlite(&folder.path().join("test.db"))
        .await
        .unwrap();
    assert!(accounts.is_durable().await.unwrap());
    works_on(&accounts).await;
}

#[tokio::test]
async fn halving_writes_no_row_twice_where_sqlite_would_keep_those_before_a_bad_one() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("test.db");
    let accounts = Accounts::sqlite(&file).await.unwrap();
    let Database::Sqlite(pool) = &accounts.0 else {
        unreachable!()
    };
    for table in [
        "CREATE TABLE accounts (id INTEGER PRIMARY KEY, email TEXT UNIQUE ON CONFLICT FAIL);
         INSERT INTO accounts (email) VALUES ('d')",
        "CREATE TABLE accounts (id INTEGER PRIMARY KEY, email TEXT);
         INSERT INTO accounts (email) VALUES ('d');
         CREATE TRIGGER no_d BEFORE INSERT ON accounts WHEN new.email = 'd'
         BEGIN SELECT raise(FAIL, 'no d'); END",
    ] {
        let signups = empty(&accounts).await;
        raw_sql("DROP TABLE accounts").execute(pool).await.unwrap();
        raw_sql(table).execute(pool).await.unwrap();

        let results = join_all(["a", "b", "c", "d"].map(|email| signups.halving(email))).await;
        let are_ok = Vec::from_iter(results.iter().map(Result::is_ok));
        assert_eq!(are_ok, [true, true, true, false]);
        let emails = query_scalar::<_, String>("SELECT email FROM accounts ORDER BY email");
        assert_eq!(emails.fetch_all(pool).await.unwrap(), ["a", "b", "c", "d"]);
        assert_eq!(signups.statements.load(Relaxed), 5);
    }
}

/// SQLite locks the whole file, so the holder's own write gives up with or without the attribute.
#[tokio::test]
async fn a_caller_that_holds_sqlites_lock_gets_the_same_error_as_without_the_attribute() {
    let folder = tempfile::tempdir().unwrap();
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join("test.db"))
        .create_if_missing(true)
        .busy_timeout(Duration::from_millis(10));
    let pool = SqlitePool::connect_with(options).await.unwrap();
    let signups = empty(&Accounts(Database::Sqlite(pool.clone()))).await;
    let holder = pool.begin_with("BEGIN IMMEDIATE").await.unwrap();

    let (a, b) = tokio::join!(signups.halving("a"), signups.halving("b"));
    for error in [a, b, signups.plain("c").await].map(Result::unwrap_err) {
        assert_eq!(error.as_database_error().unwrap().code().unwrap(), "5");
    }
    holder.rollback().await.unwrap();
    assert_eq!(signups.statements.load(Relaxed), 2);
    assert!(signups.accounts.ids_by_email().await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn each_caller_gets_its_own_id_or_its_own_error_on_postgres() {
    let cluster = Cluster::start();
    let accounts = Accounts::postgres(&cluster.url, "shop").await.unwrap();
    assert!(!accounts.is_durable().await.unwrap());
    works_on(&accounts).await;
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn a_batch_whose_connection_is_ended_fails_its_callers_and_is_not_sent_again() {
    const END_THE_BLOCKED: &str =
        "SELECT count(pg_terminate_backend(pid)) FROM pg_locks WHERE NOT granted";
    let cluster = Cluster::start();
    let accounts = Accounts::postgres(&cluster.url, "shop").await.unwrap();
    let signups = empty(&accounts).await;
    let mut admin = PgConnection::connect(&cluster.url).await.unwrap();
    raw_sql("BEGIN; LOCK TABLE shop.accounts")
        .execute(&mut admin)
        .await
        .unwrap();

    let fault = until(async || {
        let ended: i64 = query_scalar(END_THE_BLOCKED)
            .fetch_one(&mut admin)
            .await
            .unwrap();
        ended > 0
    });
    let (a, b, ()) = tokio::join!(signups.halving("a"), signups.halving("b"), fault);
    admin.close().await.unwrap();

    for error in [a.unwrap_err(), b.unwrap_err()] {
        assert_eq!(error.as_database_error().unwrap().code().unwrap(), "57P01");
    }
    assert_eq!(signups.statements.load(Relaxed), 1);
    let id = signups.halving("c").await.unwrap().id;
    assert_eq!(
        accounts.ids_by_email().await.unwrap(),
        [("c".to_owned(), id)].into()
    );
}
