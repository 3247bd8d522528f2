//! The service's writes through faults of a real PostgreSQL: every 202 is in the table exactly once.
//!
//!     cargo test --workspace --test postgres -- --ignored

#[path = "../../../tests/databases/tests/cluster/mod.rs"]
mod cluster;
mod process;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::StatusCode;
use sqlx::{PgPool, query_scalar, raw_sql};
use tokio::time::sleep;

use crate::cluster::{Cluster, until};
use crate::process::Service;

const QUEUE_CAPACITY: &str = "--queue-capacity=100";

/// The service on a cluster of its own. Each event names a product of its own, to tell it by.
struct Shop {
    service: Service,
    /// May write even while the server is read-only by default.
    admin: PgPool,
    sent: Cell<i64>,
    accepted: RefCell<Vec<i64>>,
    refused: Cell<usize>,
    _cluster: Cluster,
}

impl Shop {
    /// `set_up` runs before the service starts.
    async fn start(set_up: &'static str) -> Self {
        let cluster = Cluster::start();
        let url = format!("{}?options[default_transaction_read_only]=off", cluster.url);
        let admin = PgPool::connect(&url).await.unwrap();
        raw_sql(set_up).execute(&admin).await.unwrap();
        Self {
            service: Service::start("", &["--database-url", &cluster.url, QUEUE_CAPACITY]).await,
            admin,
            sent: Cell::new(0),
            accepted: RefCell::default(),
            refused: Cell::new(0),
            _cluster: cluster,
        }
    }

    async fn run(&self, statements: &[&'static str]) {
        for statement in statements {
            raw_sql(*statement).execute(&self.admin).await.unwrap();
        }
    }

    async fn written(&self) -> Vec<i64> {
        let select = query_scalar("SELECT product_id FROM collapse_service.events ORDER BY 1");
        select.fetch_all(&self.admin).await.unwrap()
    }

    /// Waits until an event that is sent from now on has been written.
    async fn writes(&self) {
        let sent = self.sent.get();
        until(async || self.written().await.last() > Some(&sent)).await;
    }

    /// Posts events before, during and after `fault`.
    async fn post_through(&self, fault: impl Future<Output = ()>) {
        let is_over = Cell::new(false);
        let client = async |_| {
            while !is_over.get() {
                let product = self.sent.replace(self.sent.get() + 1);
                match self.service.post_event_of(product, "view").await {
                    StatusCode::ACCEPTED => self.accepted.borrow_mut().push(product),
                    StatusCode::SERVICE_UNAVAILABLE => self.refused.set(self.refused.get() + 1),
                    other => panic!("{other}"),
                }
                sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::join!(join_all((0..4).map(client)), async {
            self.writes().await;
            fault.await;
            self.writes().await;
            is_over.set(true);
        });
    }

    /// Returns the service's exit code, and the events that got a 202.
    async fn stop(&mut self) -> (Option<i32>, Vec<i64>) {
        self.service.signal("TERM").await;
        let mut accepted = self.accepted.take();
        accepted.sort_unstable();
        (self.service.exit_code().await, accepted)
    }

    async fn stops_with_each_202_written_once(mut self) {
        let (exit_code, accepted) = self.stop().await;
        println!(
            "{} accepted, {} refused",
            accepted.len(),
            self.refused.get()
        );
        assert_eq!(self.written().await, accepted);
        assert_eq!(exit_code, Some(0));
    }
}

const RELOAD: &str = "SELECT pg_reload_conf()";
const RESET: [&str; 2] = ["ALTER SYSTEM RESET ALL", RELOAD];

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn three_seconds_of_read_only_give_503s_and_lose_no_202() {
    let shop = Shop::start("").await;
    shop.post_through(async {
        let read_only = "ALTER SYSTEM SET default_transaction_read_only = on";
        shop.run(&[read_only, RELOAD]).await;
        let refused = shop.refused.get();
        sleep(Duration::from_secs(3)).await;
        until(async || shop.refused.get() > refused + 100).await;
        shop.run(&RESET).await;
    })
    .await;

    shop.service.gets_products(&[7]).await;
    shop.stops_with_each_202_written_once().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_stay_read_only_after_a_failover_are_replaced() {
    let shop = Shop::start("").await;
    // A database's setting reaches only new connections, and they keep it.
    shop.post_through(async {
        shop.run(&[
            "ALTER DATABASE postgres SET default_transaction_read_only = on",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()",
        ])
        .await;
        let refused = shop.refused.get();
        until(async || shop.refused.get() > refused + 100).await;
        shop.run(&["ALTER DATABASE postgres RESET ALL"]).await;
    })
    .await;

    shop.stops_with_each_202_written_once().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backend_that_is_terminated_during_a_commit_writes_nothing_twice() {
    let mut shop = Shop::start("").await;
    shop.post_through(async {
        // A commit is now made, and then waits for a standby that never comes before it is reported.
        let no_standby = "ALTER SYSTEM SET synchronous_standby_names = 'absent'";
        shop.run(&[no_standby, RELOAD]).await;
        let terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                         WHERE wait_event = 'SyncRep' AND query LIKE '%INSERT INTO events%'";
        until(async || {
            raw_sql(terminate)
                .execute(&shop.admin)
                .await
                .unwrap()
                .rows_affected()
                > 0
        })
        .await;
        shop.run(&RESET).await;
    })
    .await;

    shop.service.logs("batch will be retried").await;
    shop.stops_with_each_202_written_once().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_table_without_ids_keeps_its_rows_and_refused_events_fail_alone() {
    let mut shop = Shop::start(
        "CREATE SCHEMA collapse_service;
         CREATE TABLE collapse_service.events (product_id BIGINT NOT NULL, kind TEXT NOT NULL);
         INSERT INTO collapse_service.events VALUES (-1, 'cart'), (-1, 'cart');
         ALTER TABLE collapse_service.events ADD CHECK (product_id NOT IN (13, 14, 50))",
    )
    .await;
    shop.post_through(until(async || shop.sent.get() > 50))
        .await;

    let (exit_code, accepted) = shop.stop().await;
    let good = accepted.into_iter().filter(|it| ![13, 14, 50].contains(it));
    assert_eq!(
        shop.written().await,
        Vec::from_iter([-1, -1].into_iter().chain(good))
    );
    assert_eq!(exit_code, Some(1));
    for _ in 0..3 {
        let refused = shop.service.logs("event not written").await;
        assert!(refused.contains("violates check constraint"), "{refused}");
    }
}
