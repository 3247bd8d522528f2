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

    async fn one(&self, key: &str) -> Option<Row> {
        self.bodies.lock().unwrap().push(key.to_owned());
        self.select(&[key]).await.pop()
    }

    #[request_collapser(batch = "many", row_key = |row| row.0, max_wait_ms = 90_000)]
    async fn unaided(&self, key: &str) -> Option<Row> {
        self.one(key).await
    }

    #[request_collapser(batch = "many", row_key = |row| row.0, max_wait_ms = 90_000, match_by = |key| key.trim_end().to_lowercase())]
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
    async fn assert_finds(&self, [stored, respelt, other, absent]: [&str; 4]) {
        let (first, second) = (Some((stored.to_owned(), 1)), Some((other.to_owned(), 2)));
        assert_eq!(self.select(&[respelt]).await.pop(), first);

        let watch = testing::strict();
        let keys = [respelt, other, absent];
        let found = join_all(keys.map(|key| self.unaided(key))).await;
        assert_eq!(found, [first.clone(), second.clone(), None]);
        self.assert_queries(&keys, &[respelt, absent]);

        let keys = [respelt, stored, other, absent];
        let found = join_all(keys.map(|key| self.matched(key))).await;
        assert_eq!(found, [first.clone(), first.clone(), second, None]);
        self.assert_queries(&keys, &[]);

        // The limit that the guarantees state: no key is stray, so nothing shows the respelling.
        let keys = [respelt, stored];
        let found = join_all(keys.map(|key| self.unaided(key))).await;
        assert_eq!(found, [None, first]);
        self.assert_queries(&keys, &[]);

        assert_eq!(watch.stats("unaided").fallbacks.missing, 2);
        assert_eq!(watch.stats("matched").fallbacks.total(), 0);
    }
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
    table.assert_finds(MAILS).await;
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
    table.assert_finds(MAILS).await;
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
    table.assert_finds(["ab  ", "ab", "wxyz", "cd"]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_with_a_uuid_in_upper_case() {
    let create = "CREATE TABLE t (k uuid PRIMARY KEY, n int); INSERT INTO t VALUES
        ('aaaaaaaa-0000-4000-8000-000000000001', 1), ('bbbbbbbb-0000-4000-8000-000000000002', 2)";
    let select =
        "SELECT k::text, n FROM t WHERE k IN (SELECT json_array_elements_text($1::json)::uuid)";
    let cluster = Cluster::start();
    let table = Table::postgres(&cluster, create, select).await;
    let keys = [
        "aaaaaaaa-0000-4000-8000-000000000001",
        "AAAAAAAA-0000-4000-8000-000000000001",
        "bbbbbbbb-0000-4000-8000-000000000002",
        "cccccccc-0000-4000-8000-000000000003",
    ];
    table.assert_finds(keys).await;
}
