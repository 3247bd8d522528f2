//! `unique_by`: a row is in one batch at a time, and each batch's rows are sorted.

use std::cmp::Ordering;

use collapse_runtime::{stats, write_collapser};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::table::*;

inserting!(insert, unique_by_id);

#[tokio::test(start_paused = true)]
async fn repeats_of_a_row_run_the_body_at_once_and_the_batch_is_sorted() {
    inserting!(insert, unique_by_id, name = "repeated");
    let (table, start) = (Table::default(), Instant::now());

    let ids = [3, 1, 3, 2, 3];
    assert_eq!(
        answers(table.clients(ids, insert)).await,
        ids.map(|id| Ok(id * 10))
    );
    assert_eq!(
        (table.batches.take(), table.bodies.take()),
        (vec![vec![1, 2, 3]], vec![3, 3])
    );
    assert_eq!(start.elapsed(), ms(0));
    let stats = stats::function("repeated").unwrap();
    assert_eq!((stats.calls, stats.fallbacks.duplicate), (5, 2));
}

#[tokio::test(start_paused = true)]
async fn a_row_is_held_until_its_batch_ends_even_if_its_caller_leaves() {
    let table = Table::new(&[Succeed(100), Succeed(0)]);
    let clients = table.clients([1, 2], insert);
    sleep(ms(1)).await;
    clients.iter().for_each(|client| client.abort());
    sleep(ms(1)).await;

    answers(table.clients([1, 3, 4], insert)).await;
    sleep(ms(100)).await;
    answers(table.clients([1, 2], insert)).await;
    assert_eq!(table.batches.take(), [[1, 2], [3, 4], [1, 2]]);
    assert_eq!(table.bodies.take(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_has_its_result_finds_its_row_free() {
    let table = Table::default();
    let thrice = async |id| {
        for _ in 0..3 {
            insert(table.clone(), Row(id)).await.unwrap();
        }
    };

    tokio::join!(thrice(1), thrice(2));
    assert_eq!(table.batches.take(), [[1, 2]; 3]);
}

#[tokio::test(start_paused = true)]
async fn repeats_with_no_slot_for_the_body_leave_in_later_batches_one_in_each() {
    inserting!(insert, unique_by_id, max_concurrent_fallbacks = 1);
    let (table, start) = (Table::new(&[Succeed(10)]), Instant::now());
    table.bodies.switch_to(Succeed(30));

    answers(table.clients([1, 2, 1, 1, 2, 1], insert)).await;
    assert_eq!(table.batches.take(), [&[1, 2][..], &[1, 2], &[1]]);
    assert_eq!((table.bodies.take(), start.elapsed()), (vec![1], ms(30)));
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_item_passes_its_row_on_and_nothing_is_left_behind() {
    inserting!(
        insert,
        unique_by_id,
        window_ms = 10,
        max_concurrent_fallbacks = 1
    );
    let table = Table::default();
    table.bodies.switch_to(Succeed(50));
    let clients = table.clients([1, 1, 1, 1], insert);
    sleep(ms(1)).await;
    let [queued, in_body, parked, staying] = clients.try_into().unwrap();
    [queued, parked].iter().for_each(|client| client.abort());

    assert_eq!(answers(vec![in_body, staying]).await, [Ok(10), Ok(10)]);
    assert_eq!(
        (table.batches.take(), table.rows()),
        (vec![vec![1]], vec![1, 1])
    );
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_row_stays_out_of_batches_while_a_lone_or_refused_write_of_it_hangs() {
    for (first, hung) in [(&[1][..], 1), (&[101, 103], 101)] {
        let table = Table::default();
        table.bodies.switch_to(Hang);
        let mut waiting = table.clients(first.to_vec(), insert);
        sleep(ms(10)).await;
        table.batches.take();

        waiting.extend(table.clients([hung], insert));
        assert_eq!(
            answers(table.clients([2, 3], insert)).await,
            [Ok(20), Ok(30)]
        );
        assert_eq!(table.batches.take(), [[2, 3]]);
        assert_eq!(table.bodies.running(), first.len() + 1);
        waiting.iter().for_each(|client| client.abort());
    }
}

#[tokio::test(start_paused = true)]
async fn borrowed_values_and_tuples_are_stored_owned_and_leave_the_item_whole() {
    type Item = (String, String, u8);
    #[write_collapser(batch = "many", unique_by = (shop, name.to_lowercase()), positional)]
    async fn one(shop: String, name: &str, count: u8) -> String {
        format!("body {shop} {name} {count}")
    }
    async fn many(items: &[Item]) -> Vec<String> {
        let show = |(shop, name, _): &Item| format!("{shop} {name} of {}", items.len());
        items.iter().map(show).collect()
    }

    let calls = [("b", "Tea"), ("a", "Tea"), ("b", "tea")];
    let calls = calls.map(|(shop, name)| one(shop.to_owned(), name, 1));
    assert_eq!(
        futures::future::join_all(calls).await,
        ["b Tea of 2", "a Tea of 2", "body b tea 1"]
    );
}

#[tokio::test(start_paused = true)]
async fn values_whose_order_panics_send_their_callers_to_the_body() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Unordered(u32);
    impl Ord for Unordered {
        fn cmp(&self, _: &Self) -> Ordering {
            panic!("a bug in `Ord`")
        }
    }
    impl PartialOrd for Unordered {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }
    #[write_collapser(batch = |rows| table.many(rows), context(table), scope = global, unique_by = Unordered(row.0), positional, split_if = |_| false)]
    async fn one(table: Table, row: Row) -> Answer {
        table.one(row).await
    }
    let table = Table::default();

    assert_eq!(answers(table.clients([1, 2], one)).await, [Ok(10), Ok(20)]);
    assert_eq!(
        (table.bodies.take(), table.rows()),
        (vec![1, 2], vec![1, 2])
    );
}
