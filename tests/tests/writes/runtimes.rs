//! Calls with no runtime, with one that is blocked, and with one that ends.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use futures::executor::block_on;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::table::*;

inserting!(insert);

fn paused() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

#[test]
fn outside_tokio_the_body_runs() {
    let table = Table::default();

    assert_eq!(block_on(insert(table.clone(), Row(1))), Ok(10));
    assert_eq!(
        (table.batches.take().len(), table.bodies.take()),
        (0, vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn under_a_foreign_block_on_the_body_runs_once_the_runtime_is_found_blocked() {
    inserting!(insert, window_ms = 0);
    let table = Table::default();

    assert_eq!(block_on(insert(table.clone(), Row(1))), Ok(10));
    sleep(ms(1000)).await;
    assert_eq!((table.rows(), table.bodies.take()), (vec![1], vec![1]));
}

#[test]
fn when_the_runtime_ends_the_callers_of_every_running_half_panic() {
    let (runtime, table) = (paused(), Table::new(&[Succeed(1), Hang]));
    let calls = runtime.block_on(async {
        let join = |id| joined(insert(table.clone(), Row(id)));
        let calls = futures::future::join_all([1, 2, 3, 101].map(join)).await;
        sleep(ms(10)).await;
        calls
    });
    drop(runtime);

    for call in calls {
        assert!(catch_unwind(AssertUnwindSafe(|| block_on(call))).is_err());
    }
    assert_eq!((table.rows(), table.bodies.take()), (vec![1, 2], vec![]));
}

#[test]
fn when_the_runtime_ends_only_the_callers_whose_items_were_being_written_panic() {
    inserting!(insert, max_concurrent_batches = 1);
    let (runtime, table) = (paused(), Table::new(&[Succeed(1), Hang]));
    let mut calls = Vec::new();
    runtime.block_on(async {
        for ids in [&[1, 2, 3, 101][..], &[5]] {
            for id in ids {
                calls.push(joined(insert(table.clone(), Row(*id))).await);
            }
            sleep(ms(10)).await;
        }
    });
    drop(runtime);

    let mut calls = calls.into_iter();
    for call in calls.by_ref().take(2) {
        let panic = catch_unwind(AssertUnwindSafe(|| block_on(call))).unwrap_err();
        let message = panic.downcast::<String>().unwrap();
        assert!(message.ends_with("its batch was running when its runtime shut down"));
    }
    let unsent = Vec::from_iter(calls.map(block_on));
    assert_eq!(unsent, [Ok(30), Err(Error::Refused(101)), Ok(50)]);
    assert_eq!(table.rows(), [1, 2, 3, 5]);
}

#[test]
fn a_runtime_that_ends_before_the_batch_starts_sends_its_callers_to_the_body() {
    inserting!(windowed, window_ms = 100);
    let (runtime, table) = (paused(), Table::default());
    let in_window = runtime.block_on(joined(windowed(table.clone(), Row(1))));
    let about_to_leave = runtime.block_on(joined(insert(table.clone(), Row(2))));
    drop(runtime);

    assert_eq!(
        [block_on(in_window), block_on(about_to_leave)],
        [Ok(10), Ok(20)]
    );
    assert_eq!(paused().block_on(windowed(table.clone(), Row(3))), Ok(30));
    assert_eq!(
        (table.batches.take(), table.bodies.take()),
        (vec![vec![3]], vec![1, 2])
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_caller_that_blocks_its_thread_holds_no_other_beyond_the_wait() {
    inserting!(impatient, max_wait_ms = 10);
    let table = Table::default();
    let (has_joined, has_returned) = (oneshot::channel(), mpsc::channel());
    let call = impatient(table.clone(), Row(1));
    let blocker = tokio::spawn(async move {
        let call = joined(call).await;
        has_joined.0.send(()).unwrap();
        let other = has_returned.1.recv_timeout(ms(30_000));
        (other, call.await)
    });

    has_joined.1.await.unwrap();
    let other = answers(table.clients([2], impatient)).await;
    has_returned.0.send(other).ok();
    assert_eq!(blocker.await.unwrap(), (Ok(vec![Ok(20)]), Ok(10)));
    assert_eq!(table.rows().len(), 2);
}
