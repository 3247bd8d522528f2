//! `max_concurrent_batches` and `max_concurrent_fallbacks`.

use crate::backend::*;

collapsed!(serial, max_concurrent_batches = 1);
collapsed!(one_body, max_concurrent_fallbacks = 1);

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
        singly,
        max_concurrent_batches = 1,
        max_batch_size = 1,
        max_wait_ms = 50
    );
    let backend = Backend::new(&[Succeed(30), Succeed(10)], &[Succeed(1)]);
    let tasks = [backend.spawn(singly, 0, 1), backend.spawn(singly, 5, 3)];
    backend.until(2).await;
    drop(stalled_after(1, backend.call(singly, 2)).await);
    assert_eq!(replies(tasks).await, [Batch(30), Batch(40)]);
}

#[tokio::test(start_paused = true)]
async fn sixty_four_bodies_run_at_a_time_by_default() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(10)]);
    backend.join(get, 0..130).await;
    assert_eq!(
        backend.bodies(),
        [&[0; 64][..], &[10; 64], &[20; 2]].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn fallbacks_queue_in_order_across_scopes() {
    let backends = [(); 4].map(|()| Backend::new(&[Fail(0)], &[Succeed(10)]));
    let tasks = backends.iter().zip([0, 2, 4, 10]);
    let tasks = tasks.map(|(backend, at)| backend.spawn(one_body, at, 1));
    assert_eq!(replies(tasks).await, [10, 20, 30, 40].map(Body));
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_does_not_take_a_fallback_slot_from_one_who_queued() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(10)]);
    let mut first = stalled_after(2, backend.call(one_body, 1)).await;
    let queued = backend.spawn(one_body, 5, 2);
    backend.until(10).await;
    assert_eq!((&mut first).await, Body(10));
    let newcomer = stalled_after(2, backend.call(one_body, 3)).await;
    assert_eq!(within_an_hour(newcomer).await, Body(30));
    assert_eq!(replies([queued]).await, [Body(20)]);
}

#[tokio::test(start_paused = true)]
async fn callers_that_share_a_run_need_no_slot() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(10)]);
    let replies = backend
        .run(one_body, &[(0, 1), (0, 2), (0, 2), (0, 1), (0, 3)])
        .await;
    assert_eq!(
        replies,
        [Body(10), Body(20), Shared(20), Shared(10), Body(30)]
    );
}

#[tokio::test(start_paused = true)]
async fn callers_that_give_up_on_a_shared_run_still_need_slots() {
    let backend = Backend::new(&[Fail(0)], &[Fail(10), Succeed(10)]);
    backend.run(one_body, &[(0, 1); 3]).await;
    assert_eq!(backend.bodies(), [0, 10, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_slot_lapses_after_max_wait() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(700), Succeed(400)]);
    let replies = backend.run(one_body, &[(0, 1), (0, 2), (0, 3)]).await;
    // The first body ends at 700, which must not free the slot of the second.
    assert_eq!(replies, [700, 900, 1300].map(Body));
}

#[tokio::test(start_paused = true)]
async fn no_fallback_slot_is_kept_for_a_caller_that_is_not_polled() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(10)]);
    let tasks = [backend.spawn(one_body, 0, 1), backend.spawn(one_body, 5, 3)];
    backend.until(2).await;
    let stalled = stalled_after(2, backend.call(one_body, 2)).await;
    assert_eq!(replies(tasks).await, [Body(10), Body(21)]);
    assert_eq!(within_an_hour(stalled).await, Body(31));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_caller_gives_up_its_fallback_slot_or_its_place_in_line() {
    let backend = Backend::new(&[Fail(0)], &[Hang, Succeed(10)]);
    let [running, queued, last] = [1, 2, 3].map(|id| backend.spawn(one_body, 0, id));
    backend.until(20).await;
    queued.abort();
    running.abort();
    assert_eq!(replies([last]).await, [Body(30)]);
    backend.assert_nothing_left();
}
