//! Each caller gets its own result, whatever the others' items do to the batch.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use collapse_runtime::write_collapser;
use tokio::time::{Instant, sleep};

use crate::table::*;

inserting!(insert, name = "rows.insert");

#[tokio::test(start_paused = true)]
async fn halves_run_side_by_side_and_one_that_hangs_holds_only_its_own_callers() {
    let (table, start) = (
        Table::new(&[Succeed(10), Hang, Succeed(10)]),
        Instant::now(),
    );
    let mut clients = table.clients([1, 2, 3, 4, 5, 101, 7, 8], insert);

    let expected = [Ok(50), Err(Error::Refused(101)), Ok(70), Ok(80)];
    assert_eq!(answers(clients.split_off(4)).await, expected);
    assert_eq!((start.elapsed(), table.batches.running()), (ms(30), 1));
    assert_eq!(table.bodies.take(), [5, 101]);
}

#[tokio::test(start_paused = true)]
async fn under_a_written_limit_halves_go_in_order_until_the_bad_item_runs_the_body() {
    inserting!(insert, max_concurrent_batches = 2);
    let (table, start) = (Table::new(&[Succeed(1)]), Instant::now());
    let ids = [1, 2, 3, 4, 5, 101, 7, 8];

    let expected = ids.map(|id| {
        if id == 101 {
            Err(Error::Refused(id))
        } else {
            Ok(id * 10)
        }
    });
    assert_eq!(answers(table.clients(ids, insert)).await, expected);
    let sent = [&ids[..], &[1, 2, 3, 4], &[5, 101, 7, 8], &[5, 101], &[7, 8]];
    assert_eq!(start.elapsed(), ms(5));
    assert_eq!(table.batches.take(), sent);
    assert_eq!(table.bodies.take(), [5, 101]);
}

#[tokio::test(start_paused = true)]
async fn each_of_several_bad_items_gets_its_own_error() {
    let table = Table::default();

    let expected = [Err(Error::Refused(101)), Ok(20), Err(Error::Refused(103))];
    assert_eq!(
        answers(table.clients([101, 2, 103], insert)).await,
        expected
    );
    assert_eq!(table.rows(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_item_that_went_as_a_batch_of_one_runs_the_body() {
    inserting!(insert, window_ms = 0);
    let table = Table::default();

    assert_eq!(
        insert(table.clone(), Row(101)).await,
        Err(Error::Refused(101))
    );
    assert_eq!(
        (table.batches.take(), table.bodies.take()),
        (vec![vec![101]], vec![101])
    );
}

#[tokio::test(start_paused = true)]
async fn another_error_in_one_half_fails_only_that_half() {
    let table = Table::new(&[Succeed(1), Fail(1), Succeed(1)]);

    let expected = [
        Err(Error::Broken),
        Err(Error::Broken),
        Ok(30),
        Err(Error::Refused(101)),
    ];
    assert_eq!(
        answers(table.clients([1, 2, 3, 101], insert)).await,
        expected
    );
    assert_eq!(table.rows(), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_lone_item_whose_caller_has_left_goes_as_a_batch_of_one() {
    let table = Table::new(&[Succeed(10)]);
    let clients = table.clients([1, 101], insert);
    sleep(ms(5)).await;
    clients.iter().for_each(|client| client.abort());
    sleep(ms(100)).await;

    assert_eq!(table.batches.take(), [&[1, 101][..], &[1], &[101]]);
    assert_eq!((table.rows(), table.bodies.take()), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn so_does_one_whose_caller_leaves_after_it_was_handed_back() {
    let table = Table::new(&[Succeed(10)]);
    let stalled = joined(insert(table.clone(), Row(1))).await;
    assert_eq!(
        insert(table.clone(), Row(101)).await,
        Err(Error::Refused(101))
    );
    assert!(table.rows().is_empty());

    drop(stalled);
    sleep(ms(100)).await;
    assert_eq!(table.batches.take(), [&[1, 101][..], &[1]]);
    assert_eq!(table.rows(), [1]);
}

#[tokio::test(start_paused = true)]
async fn on_error_builds_each_error_from_the_batchs_and_the_callers_own_item() {
    #[write_collapser(batch = "many", independent, split_if = |_| false, on_error = |error| format!("{} for {tag}: {error}", row.0))]
    async fn one(row: Row, tag: &str) -> Result<(), String> {
        panic!("the body ran for {row:?} and {tag}")
    }
    async fn many(_: &[(Row, String)]) -> std::io::Result<()> {
        Err(std::io::Error::other("disk full"))
    }

    let (first, second) = tokio::join!(one(Row(1), "a"), one(Row(2), "b"));
    assert_eq!(
        [first.unwrap_err(), second.unwrap_err()],
        ["1 for a: disk full", "2 for b: disk full"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_for_one_item_goes_to_its_caller_and_nothing_is_sent_again() {
    static BATCHES: AtomicUsize = AtomicUsize::new(0);
    #[write_collapser(batch = "many", independent, positional, split_if = |_| true)]
    async fn one(row: Row) -> Answer {
        panic!("the body ran for {row:?}")
    }
    async fn many(rows: &[Row]) -> Result<Vec<Answer>, Error> {
        BATCHES.fetch_add(1, SeqCst);
        let answer = |&Row(id): &Row| {
            if is_bad(id) {
                Err(Error::Refused(id))
            } else {
                Ok(id)
            }
        };
        Ok(rows.iter().map(answer).collect())
    }

    assert_eq!(
        tokio::join!(one(Row(101)), one(Row(2))),
        (Err(Error::Refused(101)), Ok(2))
    );
    assert_eq!(BATCHES.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn the_callers_of_a_batch_that_panics_panic_and_say_why() {
    let table = Table::new(&[Panic(1), Succeed(1)]);

    for client in table.clients([1, 2], insert) {
        assert_eq!(
            panic_message(client).await,
            "`rows.insert` cannot tell whether its item was written: its batch panicked: a bug"
        );
    }
    assert_eq!(answers(table.clients([3], insert)).await, [Ok(30)]);
    assert_eq!(table.rows(), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn so_do_those_of_a_batch_with_the_wrong_number_of_results() {
    #[write_collapser(batch = async |rows| vec![7; rows[0].0 as usize], independent, positional, context(table), scope = global)]
    async fn one(table: Table, row: Row) -> Answer {
        table.one(row).await
    }
    let table = Table::default();

    for results in [1, 3] {
        for client in table.clients([results, 9], one) {
            let ending = format!("its batch returned {results} results for 2 items");
            assert!(panic_message(client).await.ends_with(&ending));
        }
    }
    assert!(table.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_split_if_that_panics_vouches_for_nothing() {
    fn buggy(error: &Error) -> bool {
        panic!("{error:?}")
    }
    #[write_collapser(batch = |rows| table.many(rows), context(table), scope = global, independent, positional, split_if = buggy)]
    async fn one(table: Table, row: Row) -> Answer {
        table.one(row).await
    }
    let table = Table::default();

    for client in table.clients([1, 101], one) {
        assert!(
            panic_message(client)
                .await
                .ends_with("panicked: Refused(101)")
        );
    }
    assert_eq!(table.batches.take(), [[1, 101]]);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_panics_when_nobody_takes_it_strands_no_one() {
    struct Receipt(u32);
    impl Drop for Receipt {
        fn drop(&mut self) {
            assert_ne!(self.0, 1, "a bug in `Drop`");
        }
    }
    #[write_collapser(batch = "many", independent, positional)]
    async fn one(id: u32) -> Receipt {
        panic!("the body ran for {id}")
    }
    async fn many(ids: &[u32]) -> Vec<Receipt> {
        sleep(ms(10)).await;
        ids.iter().copied().map(Receipt).collect()
    }

    let (left, second) = tokio::join!(tokio::time::timeout(ms(5), one(1)), one(2));
    assert!(left.is_err());
    let (third, _) = tokio::join!(one(3), one(4));
    assert_eq!((second.0, third.0), (2, 3));
}
