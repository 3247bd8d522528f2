//! `min_batch_size`.

use collapse_runtime::stats;

use crate::backend::*;

collapsed!(pairs_up, min_batch_size = 2);

#[tokio::test(start_paused = true)]
async fn a_lone_call_runs_the_body_at_once_and_is_no_fallback() {
    collapsed!(counted, min_batch_size = 2, name = "small");
    let backend = Backend::healthy();
    assert_eq!(
        backend.run(counted, &[(0, 1), (5, 2)]).await,
        [Body(1), Body(6)]
    );
    assert_eq!(backend.batches(), []);
    let stats = stats::function("small").unwrap();
    assert_eq!((stats.calls, stats.unbatched_calls), (2, 2));
    assert_eq!(
        (stats.batches, stats.failed_batches, stats.fallbacks.total()),
        (0, 0, 0)
    );
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn enough_keys_go_as_a_batch() {
    let backend = Backend::healthy();
    assert_eq!(backend.join(pairs_up, [1, 2]).await, [Batch(10); 2]);
    assert_eq!(backend.bodies(), []);
}

#[tokio::test(start_paused = true)]
async fn later_calls_gather_while_the_body_runs() {
    let backend = Backend::new(&[Succeed(10)], &[Succeed(50)]);
    let first = backend.spawn(pairs_up, 0, 1);
    backend.until(5).await;
    // It would go alone if nothing were in flight: its second poll comes before the next call.
    let second = stalled_after(2, backend.call(pairs_up, 2)).await;
    let rest = [tokio::spawn(second), backend.spawn(pairs_up, 5, 3), first];
    assert_eq!(replies(rest).await, [Batch(16), Batch(16), Body(50)]);
    assert_eq!(backend.batches(), [(6, vec![2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn callers_of_one_key_share_a_run_and_a_later_caller_gets_a_fresh_one() {
    collapsed!(sharing, min_batch_size = 2, share_in_flight);
    let backend = Backend::new(&[], &[Succeed(10)]);
    let replies = backend.run(sharing, &[(0, 1), (0, 1), (5, 1)]).await;
    assert!(
        matches!(
            replies[..],
            [Body(10), Shared(10), Body(16)] | [Shared(10), Body(10), Body(16)]
        ),
        "{replies:?}"
    );
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_full_by_weight_is_sent() {
    collapsed!(heavy, min_batch_size = 2, weight = 5, max_batch_weight = 5);
    assert_eq!(Backend::healthy().join(heavy, [1]).await, [Batch(10)]);
}

#[tokio::test(start_paused = true)]
async fn a_body_holds_its_batchs_slot_until_it_returns_or_the_deadline_passes() {
    collapsed!(serial, min_batch_size = 2, max_concurrent_batches = 1);
    for (body, slot_is_free) in [(Succeed(200), 200), (Hang, 500)] {
        let backend = Backend::new(&[Succeed(10)], &[body]);
        let _first = backend.spawn(serial, 0, 1);
        let replies = backend.run(serial, &[(100, 2), (150, 3)]).await;
        assert_eq!(replies, [Batch(slot_is_free + 10); 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_body_delays_nobody_after_its_deadline() {
    let backend = Backend::new(&[], &[Hang, Succeed(1)]);
    let _hung = backend.spawn(pairs_up, 0, 1);
    let replies = backend.run(pairs_up, &[(100, 2), (900, 3)]).await;
    assert_eq!(replies, [Body(102), Body(901)]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_caller_keeps_nobody_from_the_body() {
    collapsed!(in_threes, min_batch_size = 3);
    let backend = Backend::healthy();
    let stalled = stalled_after(1, backend.call(in_threes, 1)).await;
    assert_eq!(backend.run(in_threes, &[(0, 2)]).await, [Body(3)]);
    backend.until(1000).await;
    assert_eq!(within_an_hour(stalled).await, Body(1001));
    backend.assert_nothing_left();
}
