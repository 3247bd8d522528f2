//! A value goes to its only caller without a clone, and any other to all of its callers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use collapse_runtime::request_collapser;
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::sleep;

#[derive(Debug, Default, PartialEq)]
struct Row {
    id: Arc<u32>,
    is_clone: bool,
}

impl Clone for Row {
    fn clone(&self) -> Self {
        let id = Arc::clone(&self.id);
        Self { id, is_clone: true }
    }
}

const MOVED: bool = false;
const CLONED: bool = true;

fn seen(rows: Vec<Row>) -> Vec<(u32, bool)> {
    rows.iter().map(|row| (*row.id, row.is_clone)).collect()
}

/// It has the rows below 1,000.
async fn rows(ids: &[u32]) -> HashMap<u32, Row> {
    sleep(Duration::from_millis(10)).await;
    let row = |id: &u32| Row {
        id: Arc::new(*id),
        is_clone: false,
    };
    let present = ids.iter().filter(|id| **id < 1000);
    present.map(|id| (*id, row(id))).collect()
}

#[request_collapser(batch = "rows")]
async fn row(id: u32) -> Row {
    panic!("the body ran for {id}")
}

#[tokio::test(start_paused = true)]
async fn only_the_callers_of_a_shared_key_get_clones() {
    for callers in [3, 200] {
        let ids = (0..callers).chain([1]);
        let expected = Vec::from_iter(ids.clone().map(|id| (id, id == 1)));
        assert_eq!(seen(join_all(ids.map(row)).await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_whose_company_has_left_gets_the_value_itself() {
    let (mut stays, mut leaves) = (row(1).boxed(), row(1).boxed());
    assert_eq!((&mut stays).now_or_never(), None);
    assert_eq!((&mut leaves).now_or_never(), None);
    drop(leaves);
    assert_eq!(seen(vec![stays.await]), [(1, MOVED)]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_caller_keeps_no_value_that_another_has_taken() {
    let (mut first, mut stalled) = (row(1).boxed(), row(2).boxed());
    assert_eq!((&mut first).now_or_never(), None);
    assert_eq!((&mut stalled).now_or_never(), None);
    let taken: Weak<u32> = Arc::downgrade(&first.await.id);
    assert_eq!(taken.strong_count(), 0);
    assert_eq!(seen(vec![stalled.await]), [(2, MOVED)]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_joins_a_running_batch_shares_the_value() {
    #[request_collapser(batch = "rows", share_in_flight)]
    async fn shared(id: u32) -> Row {
        panic!("the body ran for {id}")
    }
    let late = sleep(Duration::from_millis(5)).then(|()| shared(1));
    let (first, second, late) = tokio::join!(shared(1), shared(2), late);
    let expected = [(1, CLONED), (2, MOVED), (1, CLONED)];
    assert_eq!(seen(vec![first, second, late]), expected);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_several_keys_get_is_cloned_for_each() {
    #[request_collapser(batch = "rows", match_by = |id| id % 1000)]
    async fn respelled(id: u32) -> Row {
        panic!("the body ran for {id}")
    }
    let answers = join_all([1001, 1, 2].map(respelled)).await;
    assert_eq!(seen(answers), [(1, CLONED), (1, CLONED), (2, MOVED)]);

    #[request_collapser(batch = "rows", on_missing = default)]
    async fn or_default(id: u32) -> Row {
        panic!("the body ran for {id}")
    }
    let answers = join_all([1001, 1002, 2].map(or_default)).await;
    assert_eq!(seen(answers), [(0, CLONED), (0, CLONED), (2, MOVED)]);
}
