//! Promise 3: a caller waits at most `max_wait_ms` for its batch.

use tokio::task::coop::{consume_budget, has_budget_remaining};

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn a_hung_batch_is_dropped_after_500_ms_by_default() {
    let backend = Backend::new(&[Hang], &[Succeed(100)]);
    let tasks = [backend.spawn(get, 0, 1), backend.spawn(get, 0, 2)];
    backend.until(501).await;
    assert_eq!(backend.running_batches(), 0);
    assert_eq!(replies(tasks).await, [Body(600); 2]);
    assert_eq!(backend.batches().len(), 1);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_batch_may_take_until_just_before_max_wait() {
    collapsed!(hasty, max_wait_ms = 50);
    let backend = Backend::new(&[Succeed(49), Succeed(51)], &[Succeed(1)]);
    let replies = backend.run(hasty, &[(0, 1), (100, 1)]).await;
    assert_eq!(replies, [Batch(49), Body(151)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_takes_the_deadline_of_its_oldest_caller() {
    collapsed!(windowed, window_ms = 100, max_wait_ms = 200);
    let backend = Backend::new(&[Hang], &[Succeed(1)]);
    let replies = backend.run(windowed, &[(0, 1), (90, 2), (110, 3)]).await;
    assert_eq!(replies, [Body(201), Body(201), Body(311)]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_has_used_up_its_budget_does_not_time_out_early() {
    collapsed!(windowed, window_ms = 20);
    async fn spent(mut call: Call) -> Reply {
        while has_budget_remaining() {
            consume_budget().await;
        }
        assert!(futures::poll!(&mut call).is_pending());
        assert!(futures::poll!(&mut call).is_pending());
        within_an_hour(call).await
    }
    let backend = Backend::healthy();
    assert_eq!(spent(backend.call(get, 1)).await, Batch(10));
    assert_eq!(spent(backend.call(windowed, 1)).await, Batch(40));
    assert_eq!(backend.batches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_batch_starts_after_its_deadline() {
    let backend = Backend::healthy();
    let late = stalled_after(1, backend.call(get, 1)).await;
    backend.until(500).await;
    assert_eq!(late.await, Body(501));
    assert_eq!(backend.batches(), []);
}
