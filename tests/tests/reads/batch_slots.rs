//! `max_concurrent_batches`.

use crate::backend::*;

collapsed!(serial, max_concurrent_batches = 1);

#[tokio::test(start_paused = true)]
async fn keys_keep_gathering_while_a_batch_waits_for_a_slot() {
    let backend = Backend::new(&[Succeed(100)], &[]);
    let replies = backend
        .run(serial, &[(0, 1), (10, 2), (50, 3), (90, 2)])
        .await;
    assert_eq!(replies, [100, 200, 200, 200].map(Batch));
    assert_eq!(backend.batches(), [(0, vec![1]), (100, vec![2, 3])]);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn full_batches_take_the_slots_in_order() {
    collapsed!(pairs, max_concurrent_batches = 2, max_batch_size = 2);
    let backend = Backend::healthy();
    let replies = backend.join(pairs, 0..10).await;
    assert_eq!(replies, [10, 10, 10, 10, 20, 20, 20, 20, 30, 30].map(Batch));
}

#[tokio::test(start_paused = true)]
async fn the_scopes_of_a_function_share_its_batch_slots() {
    let backends = [(); 3].map(|()| Backend::healthy());
    let tasks = backends
        .iter()
        .zip(0..)
        .map(|(backend, at)| backend.spawn(serial, at, 1));
    assert_eq!(replies(tasks).await, [10, 20, 30].map(Batch));
}

#[tokio::test(start_paused = true)]
async fn a_hung_batch_in_the_only_slot_delays_nobody_past_their_deadline() {
    collapsed!(singly, max_concurrent_batches = 1, max_batch_size = 1);
    let backend = Backend::new(&[Hang, Hang, Succeed(10)], &[Succeed(1)]);
    let replies = backend
        .run(singly, &[(0, 1), (0, 2), (100, 3), (700, 4)])
        .await;
    assert_eq!(replies, [Body(501), Body(501), Body(601), Batch(710)]);
    assert_eq!(
        backend.batches(),
        [(0, vec![1]), (500, vec![3]), (700, vec![4])]
    );
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_batch_frees_its_slot_when_it_fails_or_its_callers_leave() {
    for act in [Fail(20), Panic(20), Hang] {
        let backend = Backend::new(&[act, Succeed(10)], &[Succeed(100)]);
        let first = backend.spawn(serial, 0, 1);
        let second = backend.spawn(serial, 5, 2);
        if let Hang = act {
            backend.until(20).await;
            first.abort();
        }
        assert_eq!(replies([second]).await, [Batch(30)], "{act:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_runner_loses_its_batch_slot() {
    let backend = Backend::healthy();
    let stalled = stalled_after(2, backend.call(serial, 1)).await;
    let replies = backend.run(serial, &[(5, 2)]).await;
    assert!(matches!(replies[..], [Batch(..=50)]), "{replies:?}");
    assert_eq!(stalled.await, Batch(backend.now()));
    assert_eq!(backend.batches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_batch_keeps_its_slot_when_another_caller_takes_over() {
    for (is_dropped, restart) in [(true, 4), (false, 30)] {
        let backend = Backend::healthy();
        let runner = stalled_after(1, backend.call(serial, 1)).await;
        let successor = tokio::spawn(stalled_after(1, backend.call(serial, 2)).await);
        let runner = stalled_after(2, runner).await;
        let queued = backend.spawn(serial, 1, 3);
        backend.until(4).await;
        let _stalled = (!is_dropped).then_some(runner);
        let expected = [Batch(restart + 10), Batch(restart + 20)];
        assert_eq!(replies([successor, queued]).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_loses_its_slot_when_nobody_comes_to_take_over() {
    let backend = Backend::healthy();
    let runner = stalled_after(1, backend.call(serial, 1)).await;
    let stalled = stalled_after(1, backend.call(serial, 2)).await;
    let runner = stalled_after(2, runner).await;
    let queued = backend.spawn(serial, 1, 3);
    backend.until(4).await;
    drop(runner);
    backend.until(8).await;
    assert_eq!(within_an_hour(stalled).await, Batch(26));
    assert_eq!(replies([queued]).await, [Batch(16)]);
}

#[tokio::test(start_paused = true)]
async fn no_batch_slot_is_kept_for_callers_that_are_not_polled() {
    collapsed!(singly, max_concurrent_batches = 1, max_batch_size = 1);
    let backend = Backend::healthy();
    let tasks = [backend.spawn(singly, 0, 1), backend.spawn(singly, 5, 3)];
    backend.until(2).await;
    let stalled = stalled_after(1, backend.call(singly, 2)).await;
    assert_eq!(replies(tasks).await, [Batch(10), Batch(21)]);
    assert_eq!(within_an_hour(stalled).await, Batch(31));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_given_up_leaves_the_line_for_a_slot() {
    collapsed!(
        pairs,
        max_concurrent_batches = 1,
        max_batch_size = 2,
        window_ms = 20
    );
    let (other, backend) = (
        Backend::healthy(),
        Backend::new(&[Hang, Succeed(10)], &[Succeed(1)]),
    );
    let given_up = stalled_after(1, other.call(pairs, 1)).await;
    let tasks = [(5, 1), (5, 2), (100, 3), (100, 4)].map(|(at, id)| backend.spawn(pairs, at, id));
    backend.until(21).await;
    let _given_up = stalled_after(1, given_up).await;
    assert_eq!(
        replies(tasks).await,
        [Body(506), Body(506), Batch(515), Batch(515)]
    );
}
