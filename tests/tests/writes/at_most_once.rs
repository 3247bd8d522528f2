//! A started batch is never cancelled, timed out or restarted.

use collapse_runtime::write_collapser;
use tokio::time::{Instant, sleep};

use crate::table::*;

inserting!(insert);

#[tokio::test(start_paused = true)]
async fn a_slow_batch_is_waited_for_however_long_it_takes() {
    let (table, start) = (Table::new(&[Succeed(3_600_000)]), Instant::now());

    assert_eq!(
        answers(table.clients([1, 2], insert)).await,
        [Ok(10), Ok(20)]
    );
    assert_eq!(start.elapsed(), ms(3_600_000));
    assert_eq!(table.batches.take(), [[1, 2]]);
    assert!(table.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_batch_runs_to_its_end_when_every_caller_has_left() {
    let table = Table::new(&[Succeed(5000)]);
    let clients = table.clients([1, 2], insert);
    sleep(ms(1)).await;
    clients.iter().for_each(|client| client.abort());

    sleep(ms(4998)).await;
    assert_eq!(table.batches.running(), 1);
    sleep(ms(2)).await;
    assert_eq!(table.batches.running(), 0);
    assert_eq!(table.batches.take(), [[1, 2]]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_is_not_polled_delays_nobody_and_still_gets_its_result() {
    let (table, start) = (Table::new(&[Succeed(10)]), Instant::now());
    let stalled = joined(insert(table.clone(), Row(1))).await;

    assert_eq!(insert(table.clone(), Row(2)).await, Ok(20));
    assert_eq!(start.elapsed(), ms(10));
    sleep(ms(5000)).await;
    assert_eq!(stalled.await, Ok(10));
    assert_eq!(table.rows(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_again_after_an_error_that_split_if_does_not_vouch_for() {
    let table = Table::new(&[Fail(1), Succeed(1)]);

    let broken = [Err(Error::Broken), Err(Error::Broken)];
    assert_eq!(answers(table.clients([1, 2], insert)).await, broken);
    assert_eq!(
        answers(table.clients([3, 4], insert)).await,
        [Ok(30), Ok(40)]
    );
    assert_eq!(table.rows(), [1, 2, 3, 4]);
    assert!(table.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn no_error_halves_a_batch_if_split_if_is_never_true() {
    #[write_collapser(batch = |rows| table.many(rows), context(table), scope = global, independent, positional, split_if = |_| false)]
    async fn unsplit(table: Table, row: Row) -> Answer {
        table.one(row).await
    }
    let table = Table::default();

    let refused = [Err(Error::Refused(101)), Err(Error::Refused(101))];
    assert_eq!(answers(table.clients([1, 101], unsplit)).await, refused);
    assert_eq!(table.batches.take(), [[1, 101]]);
    assert!(table.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn equal_items_never_merge() {
    let table = Table::default();

    assert_eq!(
        answers(table.clients([7, 7], insert)).await,
        [Ok(70), Ok(70)]
    );
    assert_eq!(table.batches.take(), [[7, 7]]);
}
