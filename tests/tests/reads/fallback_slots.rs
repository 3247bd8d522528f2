//! `max_concurrent_fallbacks`.

use crate::backend::*;

collapsed!(one_body, max_concurrent_fallbacks = 1);

#[tokio::test(start_paused = true)]
async fn by_default_sixty_four_bodies_start_and_more_follow_while_they_stay_quick() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(10)]);
    backend.join(get, 0..500).await;
    assert_eq!(
        backend.bodies(),
        [&[0; 64][..], &[10; 97], &[20; 146], &[30; 193]].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_written_limit_does_not_move() {
    collapsed!(fixed, max_concurrent_fallbacks = 64);
    let backend = Backend::new(&[Fail(0)], &[Succeed(10)]);
    backend.join(fixed, 0..130).await;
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
async fn a_caller_leaves_the_line_once_another_runs_the_body_for_its_key() {
    collapsed!(two_bodies, max_concurrent_fallbacks = 2);
    let backend = Backend::new(&[Fail(0)], &[Succeed(10), Succeed(20), Succeed(100)]);
    backend
        .run(two_bodies, &[(0, 1), (0, 2), (0, 3), (0, 3), (0, 4)])
        .await;
    assert_eq!(backend.bodies(), [0, 0, 10, 20]);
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
