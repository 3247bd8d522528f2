//! `max_wait_ms` bounds the wait for a batch to start, and then the caller runs the body.

use collapse_runtime::Settings;
use tokio::time::{Instant, sleep};

use crate::table::*;

#[tokio::test(start_paused = true)]
async fn callers_behind_a_hung_batch_run_the_body_since_a_written_slot_never_lapses() {
    inserting!(insert, max_wait_ms = 100, max_concurrent_batches = 1);
    let table = Table::new(&[Hang]);
    let _stuck = table.clients([1], insert);

    for id in [2, 3] {
        sleep(ms(60_000)).await;
        let start = Instant::now();
        assert_eq!(insert(table.clone(), Row(id)).await, Ok(id * 10));
        assert_eq!(start.elapsed(), ms(100));
    }
    assert_eq!(table.batches.running(), 1);
    assert_eq!(
        (table.batches.take(), table.bodies.take()),
        (vec![vec![1]], vec![2, 3])
    );
}

#[tokio::test(start_paused = true)]
async fn each_caller_has_a_deadline_of_its_own() {
    inserting!(insert, max_wait_ms = 100, max_concurrent_batches = 1);
    let table = Table::new(&[Succeed(150), Succeed(1)]);
    let mut clients = table.clients([1], insert);
    for (pause, id) in [(10, 2), (60, 3)] {
        sleep(ms(pause)).await;
        clients.extend(table.clients([id], insert));
    }

    assert_eq!(answers(clients).await, [Ok(10), Ok(20), Ok(30)]);
    assert_eq!(
        (table.batches.take(), table.bodies.take()),
        (vec![vec![1], vec![3]], vec![2])
    );
}

#[tokio::test(start_paused = true)]
async fn overdue_callers_with_no_slot_for_the_body_still_leave_in_the_next_batch() {
    inserting!(
        insert,
        max_wait_ms = 100,
        max_concurrent_batches = 1,
        max_concurrent_fallbacks = 2
    );
    let table = Table::new(&[Succeed(150), Succeed(1)]);
    table.bodies.switch_to(Succeed(80));
    let mut clients = table.clients([1], insert);
    sleep(ms(1)).await;
    clients.extend(table.clients(2..=6, insert));

    assert_eq!(answers(clients).await, [10, 20, 30, 40, 50, 60].map(Ok));
    assert_eq!(table.bodies.take(), [2, 3]);
    assert_eq!(table.batches.take(), [&[1][..], &[4, 5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn bodies_of_refused_items_keep_to_the_limit_too() {
    inserting!(insert, max_concurrent_fallbacks = 1);
    let (table, start) = (Table::default(), Instant::now());
    table.bodies.switch_to(Succeed(10));

    let ids = [101, 103, 105];
    assert_eq!(
        answers(table.clients(ids, insert)).await,
        ids.map(|id| Err(Error::Refused(id)))
    );
    assert_eq!(start.elapsed(), ms(30));
}

#[tokio::test(start_paused = true)]
async fn steady_traffic_is_batched_again_as_soon_as_a_stall_ends() {
    inserting!(insert, max_concurrent_batches = 1);
    let table = Table::new(&[Succeed(2)]);
    let mut clients = Vec::new();
    for tick in 0..4000 {
        match tick {
            100 => table.batches.switch_to(Succeed(2000)),
            110 => table.batches.switch_to(Succeed(2)),
            2200 => assert!(!table.bodies.take().is_empty()),
            _ => {}
        }
        clients.extend(table.clients([4 * tick, 4 * tick + 2], insert));
        sleep(ms(1)).await;
    }

    assert!(answers(clients).await.iter().all(Result::is_ok));
    assert!(table.bodies.take().is_empty());
    let mut rows = table.rows();
    rows.sort_unstable();
    assert!(rows.into_iter().eq((0..16_000).step_by(2)));
}

#[tokio::test(start_paused = true)]
async fn a_shorter_wait_reaches_a_long_queue_with_the_next_call() {
    inserting!(
        insert,
        name = "shortened",
        max_wait_ms = 10_000,
        max_concurrent_batches = 1
    );
    let table = Table::new(&[Hang]);
    let _stuck = table.clients([1], insert);
    sleep(ms(1)).await;
    let queued = table.clients(2..=4, insert);
    sleep(ms(1)).await;

    Settings::new()
        .max_wait_ms(100)
        .apply_to("shortened")
        .unwrap();
    let start = Instant::now();
    assert_eq!(insert(table.clone(), Row(5)).await, Ok(50));
    assert_eq!(start.elapsed(), ms(100));
    answers(queued).await;
    assert_eq!(
        (table.batches.take(), table.bodies.take()),
        (vec![vec![1]], vec![2, 3, 4, 5])
    );
}
