//! Promise 5: a caller that is no longer polled never fails another.

use std::task::{Context, Waker};

use futures::{StreamExt, stream};

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn another_caller_starts_the_batch_of_a_stalled_one_within_milliseconds() {
    let backend = Backend::healthy();
    let stalled = stalled_after(1, backend.call(get, 1)).await;
    assert_eq!(backend.run(get, &[(0, 2)]).await, [Batch(12)]);
    assert_eq!(stalled.await, Batch(12));
    assert_eq!(backend.batches(), [(2, vec![1, 2])]);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn any_number_of_stalled_callers_delay_a_window_by_milliseconds() {
    collapsed!(windowed, window_ms = 20);
    let backend = Backend::healthy();
    let oldest = backend.spawn(windowed, 0, 0);
    backend.until(5).await;
    let mut stalled = Vec::new();
    for id in 1..100 {
        stalled.push(stalled_after(1, backend.call(windowed, id)).await);
    }
    assert_eq!(replies([oldest]).await, [Batch(32)]);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_starts_a_batch_whose_callers_have_all_stalled() {
    let backend = Backend::healthy();
    let _first = stalled_after(1, backend.call(get, 1)).await;
    let _second = stalled_after(1, backend.call(get, 2)).await;
    assert_eq!(backend.run(get, &[(20, 3)]).await, [Batch(30)]);
    assert_eq!(backend.batches(), [(20, vec![1, 2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_does_not_inherit_the_deadline_of_callers_that_stalled_long_ago() {
    for (stalled_callers, at) in [(1, 495), (2, 495), (1, 5000), (2, 5000)] {
        let backend = Backend::healthy();
        let mut stalled = Vec::new();
        for id in 0..stalled_callers {
            stalled.push(stalled_after(1, backend.call(get, id)).await);
        }
        let replies = backend.run(get, &[(at, 9)]).await;
        assert!(
            matches!(replies[..], [Batch(end)] if end <= at + 11),
            "{replies:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_caller_takes_over_from_a_stalled_runner_within_tens_of_milliseconds() {
    let backend = Backend::healthy();
    let runner = stalled_after(1, backend.call(get, 1)).await;
    let other = stalled_after(1, backend.call(get, 2)).await;
    let runner = stalled_after(2, runner).await;
    assert_eq!(within_an_hour(other).await, Batch(40));
    assert_eq!(backend.batches(), [(0, vec![1, 2]), (30, vec![1, 2])]);

    assert_eq!(backend.running_batches(), 1, "it keeps what it holds");
    assert_eq!(runner.await, Batch(40));
    assert_eq!(backend.running_batches(), 0);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_replaced_runner_drops_its_batch_when_it_is_polled_again() {
    let backend = Backend::healthy();
    let runner = stalled_after(1, backend.call(get, 1)).await;
    let other = tokio::spawn(stalled_after(1, backend.call(get, 2)).await);
    let runner = stalled_after(2, runner).await;
    backend.until(35).await;
    assert_eq!(backend.running_batches(), 2);
    let runner = stalled_after(1, runner).await;
    assert_eq!(backend.running_batches(), 1);
    assert_eq!(replies([tokio::spawn(runner), other]).await, [Batch(40); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_shares_a_fetch_in_flight_takes_it_over() {
    collapsed!(sharing, share_in_flight);
    for at in [5, 100] {
        let backend = Backend::healthy();
        let _runner = stalled_after(2, backend.call(sharing, 1)).await;
        let replies = backend.run(sharing, &[(at, 1)]).await;
        assert!(
            matches!(replies[..], [Batch(end)] if end <= at + 40),
            "{replies:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_waits_for_a_slow_backend_is_not_replaced() {
    let backend = Backend::new(&[Succeed(450)], &[]);
    assert_eq!(backend.run(get, &[(0, 1), (0, 2)]).await, [Batch(450); 2]);
    assert_eq!(backend.batches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_pauses_briefly_again_and_again_is_not_replaced() {
    #[collapse_runtime::request_collapser(batch = "in_ten_steps", context(backend))]
    async fn stepped(backend: std::sync::Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    async fn in_ten_steps(
        backend: std::sync::Arc<Backend>,
        keys: &[Key],
    ) -> Result<Vec<(Key, Row)>, Error> {
        let rows = backend.batch(keys).await;
        for _ in 0..10 {
            tokio::time::sleep(ms(1)).await;
        }
        rows
    }
    let backend = Backend::new(&[Succeed(1)], &[]);
    let mut runner = stalled_after(1, backend.call(stepped, 1)).await;
    let other = tokio::spawn(stalled_after(1, backend.call(stepped, 2)).await);
    runner = stalled_after(2, runner).await;
    while futures::poll!(&mut runner).is_pending() {
        tokio::time::sleep(ms(14)).await;
    }
    assert!(matches!(replies([other]).await[..], [Batch(_)]));
    assert_eq!(backend.batches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_moves_to_another_task_is_woken_there() {
    collapsed!(windowed, window_ms = 20);
    let backend = Backend::healthy();
    let tasks = [1, 2].map(|id| {
        let mut call = backend.call(windowed, id);
        let elsewhere = &mut Context::from_waker(Waker::noop());
        assert!(call.as_mut().poll(elsewhere).is_pending());
        tokio::spawn(call)
    });
    assert_eq!(replies(tasks).await, [Batch(30); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_buffered_stream_whose_consumer_also_calls_causes_no_fallback() {
    collapsed!(get, min_batch_size = 1);
    let backend = Backend::new(&[Succeed(2)], &[Succeed(2)]);
    let calls = (0..100).map(|id| backend.call(get, id));
    let mut items = stream::iter(calls).buffered(16);
    while let Some(item) = within_an_hour(items.next()).await {
        let lookup = backend.join(get, [1000]).await;
        assert!(matches!((item, lookup[0]), (Batch(_), Batch(_))));
    }
    assert_eq!(backend.bodies(), []);
    assert!(backend.now() < 1500, "took {} ms", backend.now());
}

#[tokio::test(start_paused = true)]
async fn any_caller_that_is_polled_takes_over_from_a_stalled_runner() {
    let backend = Backend::healthy();
    let runner = stalled_after(1, backend.call(get, 1)).await;
    let polled = tokio::spawn(stalled_after(1, backend.call(get, 2)).await);
    let _youngest = stalled_after(1, backend.call(get, 3)).await;
    let _runner = stalled_after(2, runner).await;
    assert_eq!(replies([polled]).await, [Batch(40)]);
}
