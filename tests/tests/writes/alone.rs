//! A write with no company runs its body.

use collapse_runtime::{stats, testing, write_collapser};
use futures::FutureExt;
use futures::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep, timeout};

use crate::table::*;

inserting!(insert);

#[test]
fn it_needs_no_timer_and_no_task_from_the_first_call_on() {
    inserting!(insert, name = "lone");
    // Here a timer would panic.
    let runtime = Builder::new_current_thread().build().unwrap();
    let table = Table::default();

    for id in [1, 2] {
        runtime.block_on(async {
            let call = joined(insert(table.clone(), Row(id))).await;
            assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
            assert_eq!(call.await, Ok(id * 10));
        });
    }
    assert_eq!(
        (table.batches.take().len(), table.bodies.take()),
        (0, vec![1, 2])
    );
    let stats = stats::function("lone").unwrap();
    assert_eq!((stats.calls, stats.unbatched_calls), (2, 2));
    assert_eq!((stats.batches, stats.fallbacks.total()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn its_caller_gets_the_real_error() {
    #[write_collapser(batch = "many", independent, split_if = |()| false, on_error = |_| "a copy")]
    async fn one(_id: u32) -> Result<(), &'static str> {
        Err("the real one")
    }
    async fn many(_: &[u32]) -> Result<(), ()> {
        Err(())
    }

    assert_eq!(one(1).await, Err("the real one"));
    assert_eq!(tokio::join!(one(1), one(2)), (Err("a copy"), Err("a copy")));
}

#[tokio::test(start_paused = true)]
async fn dropping_it_cancels_it_and_leaves_the_scope_idle() {
    let table = Table::default();
    table.bodies.switch_to(Hang);
    let call = insert(table.clone(), Row(1));
    assert!(timeout(ms(10), call).await.is_err());
    assert_eq!(table.bodies.running(), 0);

    let start = Instant::now();
    answers(table.clients([2, 3], insert)).await;
    assert_eq!(
        (table.batches.take(), start.elapsed()),
        (vec![vec![2, 3]], ms(0))
    );
}

#[tokio::test(start_paused = true)]
async fn later_calls_gather_while_it_runs() {
    let table = Table::default();
    table.bodies.switch_to(Succeed(10));
    let mut clients = table.clients([1], insert);
    sleep(ms(1)).await;
    for id in [2, 3] {
        clients.extend(table.clients([id], insert));
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
    }

    assert_eq!(answers(clients).await, [10, 20, 30].map(Ok));
    assert_eq!(
        (table.bodies.take(), table.batches.take()),
        (vec![1], vec![vec![2, 3]])
    );
}

#[tokio::test(start_paused = true)]
async fn one_that_loses_its_company_runs_the_body_too() {
    let table = Table::default();
    let staying = joined(insert(table.clone(), Row(1))).await;
    drop(joined(insert(table.clone(), Row(2))).await);

    let start = Instant::now();
    assert_eq!((staying.await, start.elapsed()), (Ok(10), ms(0)));
    assert_eq!((table.bodies.take(), table.rows()), (vec![1], vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_window_a_written_limit_or_a_watch_sends_it_as_a_batch() {
    inserting!(windowed, window_ms = 0);
    inserting!(few_batches, max_concurrent_batches = 9);
    inserting!(few_bodies, max_concurrent_fallbacks = 9);
    let table = Table::default();

    windowed(table.clone(), Row(1)).await.unwrap();
    few_batches(table.clone(), Row(2)).await.unwrap();
    few_bodies(table.clone(), Row(3)).await.unwrap();
    let watch = testing::watch();
    insert(table.clone(), Row(4)).await.unwrap();
    drop(watch);
    insert(table.clone(), Row(5)).await.unwrap();
    assert_eq!(table.batches.take(), [[1], [2], [3], [4]]);
    assert_eq!(table.bodies.take(), [5]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_a_long_streak_it_does_not_yield_and_company_ends_the_streak() {
    inserting!(insert, name = "streak");
    let table = Table::default();
    for id in 0..32 {
        joined(insert(table.clone(), Row(id))).await.await.unwrap();
    }
    let at_once = insert(table.clone(), Row(32)).now_or_never();
    assert_eq!(at_once, Some(Ok(320)));
    assert_eq!(stats::function("streak").unwrap().unbatched_calls, 33);

    table.bodies.switch_to(Succeed(10));
    join_all([1, 2, 3].map(|id| insert(table.clone(), Row(id)))).await;
    assert_eq!(
        table.bodies.take()[33],
        1,
        "the first of a burst goes alone"
    );
    joined(insert(table.clone(), Row(4))).await.await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_streak_ends_even_if_the_body_never_waits_and_does_not_hide_the_batch_from_a_watch() {
    inserting!(insert);
    let table = Table::default();
    let streak = async || {
        for id in 0..40 {
            insert(table.clone(), Row(id)).await.unwrap();
        }
    };
    streak().await;
    let watch = testing::watch();
    insert(table.clone(), Row(1)).await.unwrap();
    drop(watch);
    assert_eq!(table.batches.take(), [[1]]);

    streak().await;
    // The gatherer runs on another worker, so the sizes of the batches vary.
    join_all((0..100).map(|id| insert(table.clone(), Row(id)))).await;
    let batched: usize = table.batches.take().iter().map(Vec::len).sum();
    assert!(batched >= 64, "{batched}");
}
