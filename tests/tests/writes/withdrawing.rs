//! `Ok` means written, and a caller that leaves before its batch starts takes its item with it.

use std::sync::Arc;

use collapse_runtime::write_collapser;
use tokio::time::{Instant, sleep, timeout};

use crate::table::*;

inserting!(insert, max_concurrent_batches = 1);

#[tokio::test(start_paused = true)]
async fn a_call_returns_only_when_its_batch_has() {
    let (table, start) = (Table::new(&[Succeed(30)]), Instant::now());

    assert_eq!(insert(table.clone(), Row(1)).await, Ok(10));
    assert_eq!((start.elapsed(), table.batches.running()), (ms(30), 0));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_the_queue_withdraws_its_item() {
    let table = Table::new(&[Succeed(30)]);
    let first = table.clients([1], insert);
    sleep(ms(1)).await;

    let leaving = timeout(ms(10), insert(table.clone(), Row(2)));
    let (left, stayed) = tokio::join!(leaving, insert(table.clone(), Row(3)));
    assert!(left.is_err());
    assert_eq!((answers(first).await, stayed), (vec![Ok(10)], Ok(30)));
    assert_eq!(table.batches.take(), [[1], [3]]);
}

#[tokio::test(start_paused = true)]
async fn no_batch_is_sent_if_every_caller_has_left() {
    let table = Table::default();
    drop(joined(insert(table.clone(), Row(1))).await);
    sleep(ms(1000)).await;

    assert_eq!(insert(table.clone(), Row(2)).await, Ok(20));
    assert_eq!(table.batches.take(), [[2]]);
}

#[tokio::test(start_paused = true)]
async fn nothing_of_the_callers_is_kept_once_they_are_done() {
    #[write_collapser(batch = "many", independent, context(service), window_ms = 0)]
    async fn one(service: &Arc<()>, item: Arc<()>) {
        panic!("the body ran for {service:?} and {item:?}")
    }
    async fn many(_: &Arc<()>, _: &[Arc<()>]) {}
    let (service, item) = (Arc::default(), Arc::default());
    let owners = || [&service, &item].map(Arc::strong_count);

    let queued = joined(one(&service, Arc::clone(&item))).await;
    assert_eq!(owners(), [2, 2]);
    drop(queued);
    assert_eq!(owners(), [1, 1]);

    one(&service, Arc::clone(&item)).await;
    assert_eq!(owners(), [1, 1]);
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}
