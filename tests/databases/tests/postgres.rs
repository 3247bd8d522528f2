//! Faults and writes on a real PostgreSQL. Each test starts a cluster of its own with `scripts/postgres.sh`.
//!
//!     cargo test --workspace --test postgres -- --ignored

mod cluster;
mod writes;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use collapse_examples::database::Database;
use collapse_examples::model::{Event, EventKind, PRODUCT_IDS, Product};
use collapse_runtime::{request_collapser, testing};
use futures_util::future::join_all;
use sqlx::{Connection, PgConnection, query_scalar, raw_sql};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::cluster::{Cluster, PATIENCE, until};

impl Cluster {
    /// Blocks every read of the products until the connection ends.
    async fn lock_products(&self) -> PgConnection {
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        let lock = raw_sql("BEGIN; LOCK TABLE shop.products");
        lock.execute(&mut connection).await.unwrap();
        connection
    }
}

async fn blocked_queries(connection: &mut PgConnection) -> i64 {
    let count = query_scalar("SELECT count(*) FROM pg_locks WHERE NOT granted");
    count.fetch_one(connection).await.unwrap()
}

#[derive(Default)]
struct Tally {
    runs: AtomicUsize,
    errors: AtomicUsize,
}

impl Tally {
    async fn count<T>(&self, query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        self.runs.fetch_add(1, SeqCst);
        query
            .await
            .inspect_err(|_| _ = self.errors.fetch_add(1, SeqCst))
    }
}

struct Shop {
    database: Database,
    batches: Tally,
    bodies: Tally,
}

impl Shop {
    async fn open(url: &str) -> Self {
        let database = Database::postgres(url, "shop").await.unwrap();
        Self {
            database,
            batches: Tally::default(),
            bodies: Tally::default(),
        }
    }

    // Long enough that a busy machine causes no time-out of its own.
    #[request_collapser(batch = "products", max_wait_ms = 5_000)]
    async fn product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.bodies.count(self.database.product(id)).await
    }

    async fn products(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, Product>> {
        self.batches.count(self.database.products(ids)).await
    }

    /// A call that gets the right row or an error.
    async fn checked_call(&self, id: i64) -> sqlx::Result<()> {
        let call = timeout(PATIENCE, self.product(id));
        assert_eq!(call.await.expect("a caller hangs")?, Product::seeded(id));
        Ok(())
    }

    /// 32 callers of 4 keys, one of which has no row. Returns their errors.
    async fn burst(&self) -> Vec<sqlx::Error> {
        let calls = join_all(
            [1, 2, 3, -1]
                .repeat(8)
                .into_iter()
                .map(|id| self.checked_call(id)),
        );
        calls.await.into_iter().filter_map(Result::err).collect()
    }

    /// The batches sent and the bodies run since this was last asked.
    fn take_runs(&self) -> (usize, usize) {
        (
            self.batches.runs.swap(0, SeqCst),
            self.bodies.runs.swap(0, SeqCst),
        )
    }

    async fn batches_again(&self) {
        let watch = testing::strict();
        let errors = self.burst().await;
        assert!(errors.is_empty(), "{errors:?}");
        assert_eq!((watch.queries(), watch.bodies()), (1, 0), "{watch:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_restart_under_load_gives_no_wrong_row_and_batching_resumes() {
    const CLIENTS: usize = 64;
    let cluster = Cluster::start();
    let shop = Arc::new(Shop::open(&cluster.url).await);
    let stop = Arc::new(AtomicBool::new(false));
    let mut clients = JoinSet::new();
    for client in 0..CLIENTS {
        let (shop, stop) = (Arc::clone(&shop), Arc::clone(&stop));
        clients.spawn(async move {
            // Pairs of clients ask for the same keys.
            let ids = PRODUCT_IDS.cycle().skip(client / 2).step_by(CLIENTS);
            let mut errors = 0;
            for id in ids.take_while(|_| !stop.load(SeqCst)) {
                errors += usize::from(shop.checked_call(id).await.is_err());
            }
            errors
        });
    }
    until(async || shop.batches.runs.load(SeqCst) >= 20).await;

    // The lock holds a batch on the server, so that the restart cannot fall between two batches.
    until(async || {
        let mut lock = cluster.lock_products().await;
        until(async || blocked_queries(&mut lock).await > 0).await;
        cluster.restart().await;
        shop.batches.errors.load(SeqCst) > 0
    })
    .await;

    until(async || shop.bodies.runs.load(SeqCst) > 0).await;
    shop.take_runs();
    until(async || shop.batches.runs.load(SeqCst) >= 100).await;
    stop.store(true, SeqCst);
    let errors: usize = clients.join_all().await.into_iter().sum();
    assert_eq!(
        errors,
        shop.bodies.errors.load(SeqCst),
        "each error comes from a caller's own query"
    );
    shop.batches_again().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_batch_stuck_on_a_lock_falls_back_to_one_query_for_each_key() {
    let cluster = Cluster::start();
    let shop = Shop::open(&cluster.url).await;
    let mut lock = cluster.lock_products().await;

    let (errors, ()) = tokio::join!(shop.burst(), async {
        // The abandoned batch still waits on the server, beside the four fallbacks.
        until(async || blocked_queries(&mut lock).await >= 5).await;
        lock.close().await.unwrap();
    });

    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(shop.take_runs(), (1, 4));
    shop.batches_again().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lock_that_outlasts_the_fallbacks_gives_each_caller_its_own_error() {
    const LOCK_NOT_AVAILABLE: &str = "55P03";
    let cluster = Cluster::start();
    let shop = Shop::open(&format!("{}?options[lock_timeout]=100ms", cluster.url)).await;
    let mut lock = cluster.lock_products().await;

    let errors = shop.burst().await;

    assert_eq!(errors.len(), 32);
    for error in errors {
        let code = error.as_database_error().and_then(|error| error.code());
        assert_eq!(code.as_deref(), Some(LOCK_NOT_AVAILABLE), "{error}");
    }
    assert_eq!(shop.take_runs(), (1, 32));
    raw_sql("ROLLBACK").execute(&mut lock).await.unwrap();
    shop.batches_again().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn catalogues_share_a_database_and_leave_its_tables_alone() {
    let cluster = Cluster::start();
    let mut owner = PgConnection::connect(&cluster.url).await.unwrap();
    let create = raw_sql("CREATE TABLE products AS SELECT 'mine' AS id");
    create.execute(&mut owner).await.unwrap();

    let opening =
        ["kept", "kept", "discarded"].map(|schema| Database::postgres(&cluster.url, schema));
    let mut catalogues = join_all(opening).await.into_iter().map(Result::unwrap);
    let (kept, discarded) = (catalogues.next().unwrap(), catalogues.nth(1).unwrap());
    discarded.discard().await.unwrap();
    let event = Event {
        product_id: 7,
        kind: EventKind::Cart,
    };
    kept.insert_events(&[event]).await.unwrap();

    assert_eq!(kept.product(7).await.unwrap(), Product::seeded(7));
    let found = query_scalar::<_, String>(
        "SELECT id FROM public.products
         UNION ALL SELECT kind || product_id FROM kept.events
         UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = 'discarded'
         ORDER BY 1",
    );
    assert_eq!(
        found.fetch_all(&mut owner).await.unwrap(),
        ["cart7", "mine"]
    );
}
