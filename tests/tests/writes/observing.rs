//! Writes in stats and under a test's watch.

use std::panic::{AssertUnwindSafe, catch_unwind};

use collapse_runtime::{stats, testing};
use tokio::time::sleep;

use crate::table::*;

#[tokio::test(start_paused = true)]
async fn stats_count_batches_halves_and_bodies() {
    inserting!(
        insert,
        max_wait_ms = 100,
        max_concurrent_batches = 1,
        name = "counted"
    );
    let table = Table::new(&[Succeed(200), Succeed(1)]);
    let mut clients = table.clients([1, 2, 3, 101], insert);
    sleep(ms(1)).await;
    clients.extend(table.clients([5], insert));
    sleep(ms(1)).await;
    assert_eq!(stats::function("counted").unwrap().queue_depth, 5);
    answers(clients).await;

    let stats = stats::function("counted").unwrap();
    assert_eq!(
        (stats.calls, stats.batches, stats.keys, stats.queue_depth),
        (5, 1, 4, 0)
    );
    assert_eq!(
        (
            stats.failed_batches,
            stats.split_batches,
            stats.resent_batches
        ),
        (1, 2, 2)
    );
    assert_eq!((stats.fallbacks.error, stats.fallbacks.timeout), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_watch_sees_every_query() {
    inserting!(insert);
    let (table, watch) = (Table::default(), testing::watch());

    answers(table.clients([1, 2, 3, 101], insert)).await;
    answers(table.clients([5], insert)).await;
    assert_eq!(
        (watch.batch_sizes("insert"), watch.bodies()),
        (vec![4, 1], 2)
    );
    assert_eq!(watch.queries(), table.batches.take().len() as u64 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_strict_watch_fails_a_test_whose_batch_fails() {
    inserting!(insert);
    let (table, watch) = (Table::new(&[Succeed(0), Fail(0)]), testing::strict());

    assert_eq!(insert(table.clone(), Row(1)).await, Ok(10));
    assert_eq!(watch.queries(), 1);
    assert_eq!(insert(table.clone(), Row(2)).await, Err(Error::Broken));
    let panic = catch_unwind(AssertUnwindSafe(|| drop(watch))).unwrap_err();
    assert!(panic.downcast::<String>().unwrap().ends_with("Broken"));
}
