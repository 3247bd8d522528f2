//! A batch that hangs holds only its own callers, and shows.

use collapse_runtime::stats;
use tokio::time::{Instant, sleep};

use crate::table::*;

#[tokio::test(start_paused = true)]
async fn later_writes_are_batched_and_in_the_end_wait_no_longer_than_before() {
    inserting!(insert);
    let table = Table::new(&[Hang, Succeed(5)]);
    let _stuck = table.clients([1, 2], insert);

    for (pause, took) in [(10, 6), (3_600_000, 5)] {
        sleep(ms(pause)).await;
        let start = Instant::now();
        assert_eq!(
            answers(table.clients([3, 4], insert)).await,
            [Ok(30), Ok(40)]
        );
        assert_eq!(start.elapsed(), ms(took));
    }
    assert_eq!(table.batches.take(), [[1, 2], [3, 4], [3, 4]]);
    assert!(table.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn it_is_counted_from_ten_times_the_wait_until_it_ends() {
    inserting!(insert, max_wait_ms = 100, name = "stuck");
    let table = Table::new(&[Succeed(5000)]);
    let clients = table.clients([1, 2], insert);
    let stuck = || stats::function("stuck").unwrap().stuck_batches;

    sleep(ms(999)).await;
    assert_eq!(stuck(), 0);
    sleep(ms(2)).await;
    assert_eq!(stuck(), 1);
    let shown = stats::function("stuck").unwrap().to_string();
    assert!(shown.ends_with("stuck batches 1"), "{shown}");
    answers(clients).await;
    assert_eq!(stuck(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_lone_write_that_hangs_is_no_stuck_batch_and_slows_nobody_for_long() {
    inserting!(insert, name = "hung alone");
    let table = Table::default();
    table.bodies.switch_to(Hang);
    let _hung = table.clients([1], insert);
    sleep(ms(5001)).await;

    let start = Instant::now();
    answers(table.clients([2, 3], insert)).await;
    assert_eq!(start.elapsed(), ms(0));
    assert_eq!(stats::function("hung alone").unwrap().stuck_batches, 0);
}
