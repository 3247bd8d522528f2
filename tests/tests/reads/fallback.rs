//! Promise 4: when a batch fails, its callers run the body.

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn callers_fall_back_as_soon_as_the_batch_fails_and_the_next_call_batches() {
    for (act, at) in [
        (Fail(0), 0),
        (Fail(7), 7),
        (Panic(0), 0),
        (Panic(7), 7),
        (Hang, 500),
    ] {
        let backend = Backend::new(&[act, Succeed(10)], &[Succeed(1)]);
        assert_eq!(backend.join(get, 1..=3).await, [Body(at + 1); 3], "{act:?}");
        assert_eq!(
            backend.join(get, 1..=3).await,
            [Batch(at + 11); 3],
            "{act:?}"
        );
        assert_eq!((backend.batches().len(), backend.bodies().len()), (2, 3));
        backend.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn one_bad_key_fails_no_one_else_and_its_body_is_not_run_again() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(1), Fail(1), Panic(1), Succeed(1)]);
    let replies = backend.run(get, &[(0, 1), (0, 2), (0, 3), (0, 4)]).await;
    assert_eq!(replies, [Body(1), Failed(1), Panicked(1), Body(1)]);
    assert_eq!(backend.bodies(), [0; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_callers_of_one_key_share_one_run() {
    let backend = Backend::new(&[Hang], &[Succeed(20)]);
    let replies = backend.run(get, &[(0, 1); 1000]).await;
    assert_eq!(count(&replies, Shared(520)), 999);
    assert_eq!(backend.bodies(), [500]);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_shared_run() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(10), Succeed(20)]);
    let replies = backend.run(get, &[(0, 1), (0, 2), (0, 2), (0, 1)]).await;
    assert_eq!(replies, [Body(10), Body(20), Shared(20), Shared(10)]);
}

#[tokio::test(start_paused = true)]
async fn if_the_shared_run_fails_the_rest_run_their_own_side_by_side() {
    collapsed!(wide, max_concurrent_fallbacks = 1000);
    for (act, first) in [(Fail(20), Failed(520)), (Panic(20), Panicked(520))] {
        let backend = Backend::new(&[Hang], &[act, Succeed(20)]);
        let replies = backend.run(wide, &[(0, 1); 1000]).await;
        assert_eq!(
            (count(&replies, first), count(&replies, Body(540))),
            (1, 999)
        );
        assert_eq!(backend.bodies().len(), 1000);
        backend.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn if_the_shared_run_is_dropped_the_rest_run_their_own_at_once() {
    let backend = Backend::new(&[Fail(0)], &[Hang, Succeed(20)]);
    let [first, rest @ ..] = [(); 3].map(|()| backend.spawn(get, 0, 1));
    backend.until(30).await;
    first.abort();
    assert_eq!(replies(rest).await, [Body(50); 2]);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn if_the_shared_run_outlasts_max_wait_the_rest_run_their_own() {
    let backend = Backend::new(&[Fail(10)], &[Succeed(900), Succeed(20)]);
    let replies = backend.run(get, &[(0, 1); 3]).await;
    assert_eq!(replies, [Body(910), Body(530), Body(530)]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_is_polled_late_still_gets_the_shared_run() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(20)]);
    let late = stalled_after(1, backend.call(get, 1)).await;
    assert_eq!(backend.run(get, &[(0, 1)]).await, [Body(22)]);
    backend.until(2000).await;
    assert_eq!(late.await, Shared(2000));
}

fn count(replies: &[Reply], wanted: Reply) -> usize {
    replies.iter().filter(|reply| **reply == wanted).count()
}
