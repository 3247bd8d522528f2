//! Real stores that find a key and return it in their own spelling. The PostgreSQL tests each start
//! a cluster:
//!
//!     cargo test --workspace --test spelling -- --include-ignored

mod cluster;

use std::sync::Mutex;

use collapse_runtime::{request_collapser, testing};
use futures_util::future::join_all;
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{PgPool, SqlitePool, query_as, raw_sql};

use crate::cluster::Cluster;

/// A key as the store spells it, and a number that tells the rows apart.
type Row = (String, i32);

enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

struct Table {
    pool: Pool,
    /// Takes the keys as a JSON array.
    select: &'static str,
    /// The keys of each batch, and of each run of a body.
    batches: Mutex<Vec<Vec<String>>>,
    bodies: Mutex<Vec<String>>,
}

impl Table {
    fn new(pool: Pool, select: &'static str) -> Self {
        Self {
            pool,
            select,
            batches: Mutex::default(),
            bodies: Mutex::default(),
        }
    }

    async fn postgres(cluster: &Cluster, create: &'static str, select: &'static str) -> Self {
        let pool = PgPool::connect(&cluster.url).await.unwrap();
        raw_sql(create).execute(&pool).await.unwrap();
        Self::new(Pool::Postgres(pool), select)
    }

    async fn select(&self, keys: &[&str]) -> Vec<Row> {
        let keys = serde_json::to_string(keys).unwrap();
        let rows = match &self.pool {
            Pool::Sqlite(pool) => query_as(self.select).bind(keys).fetch_all(pool).await,
            Pool::Postgres(pool) => query_as(self.select).bind(keys).fetch_all(pool).await,
        };
        rows.unwrap()
    }

    async fn many(&self, keys: &[&str]) -> Vec<Row> {
        let owned = keys.iter().map(|key| key.to_string()).collect();
        self.batches.lock().unwrap().push(owned);
        self.select(keys).await
    }

    async fn all(&self, key: &str) -> Vec<Row> {
        self.bodies.lock().unwrap().push(key.to_owned());
        self.select(&[key]).await
    }

    async fn one(&self, key: &str) -> Option<Row> {
        self.all(key).await.pop()
    }

    /// A function remembers a stray key, so each table has its own `STORE`, and so its own function.
    #[request_collapser(batch = "many", row_key = |row| row.0, max_wait_ms = 90_000)]
    async fn unaided<const STORE: u8>(&self, key: &str) -> Option<Row> {
        self.one(key).await
    }

    #[request_collapser(batch = "many", group_by = |row| row.0, max_wait_ms = 90_000)]
    async fn grouped<const STORE: u8>(&self, key: &str) -> Vec<Row> {
        self.all(key).await
    }

    #[request_collapser(batch = "many", row_key = |row| row.0, max_wait_ms = 90_000, match_by = |key| plain(key))]
    async fn matched(&self, key: &str) -> Option<Row> {
        self.one(key).await
    }

    /// Asserts that `keys` went in one batch, and that just `bodies` then ran.
    fn assert_queries(&self, keys: &[&str], bodies: &[&str]) {
        assert_eq!(std::mem::take(&mut *self.batches.lock().unwrap()), [keys]);
        let (mut ran, mut bodies) = (self.bodies.lock().unwrap().split_off(0), bodies.to_vec());
        ran.sort();
        bodies.sort();
        assert_eq!(ran, bodies);
    }

    /// The table holds `stored` as row 1, which it also finds as `respelt`, and `other` as row 2.
    async fn assert_finds<const STORE: u8>(&self, [stored, respelt, other, absent]: [&str; 4]) {
        let (first, second) = (Some((stored.to_owned(), 1)), Some((other.to_owned(), 2)));
        assert_eq!(self.select(&[respelt]).await.pop(), first);
        let _watch = testing::strict();

        // No key is stray, so only their likeness shows the respelling.
        let keys = [respelt, stored, other, absent];
        let expected = [first.clone(), first.clone(), second.clone(), None];
        let found = join_all(keys.map(|key| self.unaided::<STORE>(key))).await;
        assert_eq!(found, expected);
        self.assert_queries(&keys, &[respelt]);

        let found = join_all(keys.map(|key| self.grouped::<STORE>(key))).await;
        assert_eq!(found, expected.clone().map(Vec::from_iter));
        self.assert_queries(&keys, &[respelt]);

        let found = join_all(keys.map(|key| self.matched(key))).await;
        assert_eq!(found, expected);
        self.assert_queries(&keys, &[]);

        let keys = [respelt, other, absent];
        let found = join_all(keys.map(|key| self.unaided::<STORE>(key))).await;
        assert_eq!(found, [first, second, None]);
        self.assert_queries(&keys, &[respelt, absent]);
    }
}

/// What all spellings in these tests share.
fn plain(key: &str) -> String {
    let key = key.trim_end().to_lowercase();
    key.replace('-', "").replace('ë', "e")
}

const MAILS: [&str; 4] = ["Ada@a.test", "ada@A.TEST", "bob@a.test", "eve@a.test"];

#[tokio::test]
async fn sqlite_with_a_case_insensitive_collation() {
    let options = SqlitePoolOptions::new().max_connections(1);
    let pool = options.connect("sqlite::memory:").await.unwrap();
    let create = "CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, n INTEGER);
        INSERT INTO t VALUES ('Ada@a.test', 1), ('bob@a.test', 2)";
    raw_sql(create).execute(&pool).await.unwrap();
    let select = "SELECT k, n FROM t WHERE k IN (SELECT value FROM json_each($1))";
    let table = Table::new(Pool::Sqlite(pool), select);
    table.assert_finds::<0>(MAILS).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_with_citext() {
    let create = "CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY, n int);
        INSERT INTO t VALUES ('Ada@a.test', 1), ('bob@a.test', 2)";
    let select =
        "SELECT k, n FROM t WHERE k IN (SELECT json_array_elements_text($1::json)::citext)";
    let cluster = Cluster::start();
    let table = Table::postgres(&cluster, create, select).await;
    table.assert_finds::<1>(MAILS).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_with_a_padded_char() {
    let create = "CREATE TABLE t (k char(4) PRIMARY KEY, n int);
        INSERT INTO t VALUES ('ab', 1), ('wxyz', 2)";
    let select =
        "SELECT k, n FROM t WHERE k IN (SELECT json_array_elements_text($1::json)::bpchar)";
    let cluster = Cluster::start();
    let table = Table::postgres(&cluster, create, select).await;
    table.assert_finds::<2>(["ab  ", "ab", "wxyz", "cd"]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_with_a_uuid_in_upper_case_and_without_hyphens() {
    let create = "CREATE TABLE t (k uuid PRIMARY KEY, n int); INSERT INTO t VALUES
        ('aaaaaaaa-0000-4000-8000-000000000001', 1), ('bbbbbbbb-0000-4000-8000-000000000002', 2)";
    let select =
        "SELECT k::text, n FROM t WHERE k IN (SELECT json_array_elements_text($1::json)::uuid)";
    let cluster = Cluster::start();
    let table = Table::postgres(&cluster, create, select).await;
    let keys = [
        "aaaaaaaa-0000-4000-8000-000000000001",
        "AAAAAAAA000040008000000000000001",
        "bbbbbbbb-0000-4000-8000-000000000002",
        "cccccccc-0000-4000-8000-000000000003",
    ];
    table.assert_finds::<3>(keys).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_with_a_collation_that_ignores_accents() {
    let create = "
        CREATE COLLATION plain (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE t (k text COLLATE plain, n int); INSERT INTO t VALUES ('Zoë', 1), ('René', 2)";
    let select =
        "SELECT k, n FROM t WHERE k IN (SELECT json_array_elements_text($1::json)) ORDER BY n";
    let cluster = Cluster::start();
    let table = Table::postgres(&cluster, create, select).await;
    table.assert_finds::<4>(["Zoë", "zoe", "René", "Åsa"]).await;

    // Now each of two spellings has a row, so each key's list would lack the other's.
    let Pool::Postgres(pool) = &table.pool else {
        unreachable!()
    };
    raw_sql("INSERT INTO t VALUES ('rene', 3)")
        .execute(pool)
        .await
        .unwrap();
    let keys = ["René", "rene", "Zoë"];
    let lists = join_all(keys.map(|key| table.grouped::<4>(key))).await;
    let numbers = lists
        .iter()
        .map(|rows| Vec::from_iter(rows.iter().map(|row| row.1)));
    assert_eq!(Vec::from_iter(numbers), [vec![2, 3], vec![2, 3], vec![1]]);
    table.assert_queries(&keys, &["René", "rene"]);
}
