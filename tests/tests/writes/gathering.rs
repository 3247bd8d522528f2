//! Which items share a batch, and when it leaves.

use std::sync::Arc;

use collapse_runtime::{Settings, write_collapser};
use tokio::time::{Instant, sleep};

use crate::table::*;

inserting!(insert);

/// The batches, if ids 1 to 6 arrive 3 ms apart and a batch takes 10 ms.
async fn trickle<F>(insert: fn(Table, Row) -> F) -> Vec<Vec<u32>>
where
    F: Future<Output = Answer> + Send + 'static,
{
    let (table, mut clients) = (Table::new(&[Succeed(10)]), Vec::new());
    for id in 1..=6 {
        clients.extend(table.clients([id], insert));
        sleep(ms(3)).await;
    }
    assert_eq!(answers(clients).await, [10, 20, 30, 40, 50, 60].map(Ok));
    table.batches.take()
}

#[tokio::test(start_paused = true)]
async fn batches_run_side_by_side() {
    let (table, start) = (Table::new(&[Succeed(100)]), Instant::now());
    let mut clients = Vec::new();
    for ids in [[1, 2], [3, 4], [5, 6]] {
        clients.extend(table.clients(ids, insert));
        sleep(ms(10)).await;
    }

    assert_eq!(table.batches.running(), 3);
    answers(clients).await;
    assert!(start.elapsed() < ms(130));
}

#[tokio::test(start_paused = true)]
async fn with_one_batch_at_a_time_the_next_takes_all_that_came_meanwhile() {
    inserting!(serial, max_concurrent_batches = 1);
    assert_eq!(trickle(serial).await, [&[1][..], &[2, 3, 4], &[5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn max_concurrent_batches_lets_more_run() {
    inserting!(two_at_once, max_concurrent_batches = 2);
    assert_eq!(
        trickle(two_at_once).await,
        [&[1][..], &[2], &[3, 4], &[5], &[6]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_window_counts_from_the_first_item() {
    inserting!(windowed, window_ms = 7);
    assert_eq!(trickle(windowed).await, [[1, 2, 3], [4, 5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn full_batches_wait_for_no_window() {
    inserting!(paired, max_batch_size = 2, window_ms = 100);
    let (table, start) = (Table::default(), Instant::now());

    answers(table.clients(1..=4, paired)).await;
    assert_eq!(start.elapsed(), ms(0));
    assert_eq!(table.batches.take(), [[1, 2], [3, 4]]);
}

#[tokio::test(start_paused = true)]
async fn no_batch_outweighs_the_limit_and_a_heavier_item_goes_alone() {
    #[write_collapser(batch = |rows| table.many(rows), context(table), independent, positional, split_if = Error::is_refusal, scope = global, weight = row.0 as usize, max_batch_weight = 10)]
    async fn weighed(table: Table, row: Row) -> Answer {
        table.one(row).await
    }
    let table = Table::default();

    answers(table.clients([4, 6, 1, 50, 3, 3], weighed)).await;
    assert_eq!(table.batches.take(), [&[4, 6][..], &[1], &[50], &[3, 3]]);
}

#[tokio::test(start_paused = true)]
async fn each_instance_has_its_own_batches_and_its_own_slot() {
    #[write_collapser(batch = |rows| table.many(rows), context(table), independent, positional, split_if = Error::is_refusal, max_concurrent_batches = 1)]
    async fn into(table: &Arc<Table>, row: Row) -> Answer {
        table.one(row).await
    }
    let [east, west] = [(); 2].map(|()| Arc::new(Table::new(&[Succeed(10)])));
    let start = Instant::now();

    let written = tokio::try_join!(
        into(&east, Row(1)),
        into(&west, Row(2)),
        into(&east, Row(3))
    );
    assert_eq!((written, start.elapsed()), (Ok((10, 20, 30)), ms(10)));
    assert_eq!(
        (east.batches.take(), west.batches.take()),
        (vec![vec![1, 3]], vec![vec![2]])
    );
}

#[tokio::test(start_paused = true)]
async fn partition_by_may_read_the_item() {
    #[write_collapser(batch = |rows| table.many(rows), context(table), independent, positional, split_if = Error::is_refusal, scope = global, partition_by = row.0 % 2)]
    async fn by_parity(table: Table, row: Row) -> Answer {
        table.one(row).await
    }
    let table = Table::default();

    answers(table.clients(1..=4, by_parity)).await;
    let mut batches = table.batches.take();
    batches.sort();
    assert_eq!(batches, [[1, 3], [2, 4]]);
}

#[tokio::test(start_paused = true)]
async fn settings_resize_the_batches_and_switch_them_off() {
    inserting!(tuned, name = "tuned");
    let table = Table::default();

    Settings::new().max_batch_size(2).apply_to("tuned").unwrap();
    answers(table.clients(1..=4, tuned)).await;
    Settings::new().enabled(false).apply_to("tuned").unwrap();
    assert_eq!(
        answers(table.clients([5, 6], tuned)).await,
        [Ok(50), Ok(60)]
    );

    assert_eq!(table.batches.take(), [[1, 2], [3, 4]]);
    assert_eq!(table.bodies.take(), [5, 6]);
}
