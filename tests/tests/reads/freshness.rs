//! Promise 2, and `share_in_flight`, which relaxes it.

use crate::backend::*;

collapsed!(sharing, share_in_flight);

#[tokio::test(start_paused = true)]
async fn a_caller_does_not_join_a_running_fetch_of_its_key() {
    let backend = Backend::healthy();
    assert_eq!(
        backend.run(get, &[(0, 1), (5, 1)]).await,
        [Batch(10), Batch(16)]
    );
    assert_eq!(backend.batches(), [(0, vec![1]), (6, vec![1])]);
}

#[tokio::test(start_paused = true)]
async fn equal_keys_merge_with_a_full_batch_until_it_gets_its_slot() {
    collapsed!(serial, max_batch_size = 2, max_concurrent_batches = 1);
    let backend = Backend::healthy();
    let calls = [(0, 9), (2, 1), (3, 2), (5, 1), (15, 1)];
    assert_eq!(
        backend.run(serial, &calls).await,
        [10, 20, 20, 20, 30].map(Batch)
    );
    assert_eq!(
        backend.batches(),
        [(0, vec![9]), (10, vec![1, 2]), (20, vec![1])]
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_does_not_share_a_body_that_began_before_its_call() {
    let backend = Backend::new(&[Fail(0)], &[Succeed(50)]);
    let replies = backend.run(get, &[(0, 1), (0, 1), (10, 1), (10, 1)]).await;
    assert_eq!(replies, [Body(50), Shared(50), Body(60), Shared(60)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_several_threads_a_read_always_sees_the_write_before_it() {
    collapsed!(patient, max_wait_ms = 60_000, min_batch_size = 1);
    for act in [Succeed(0), Fail(0)] {
        let backend = Backend::new(&[act], &[Succeed(0)]);
        let client = |_| {
            let calls = Vec::from_iter((0..500).map(|id| backend.call(patient, id % 2)));
            tokio::spawn(async move {
                for call in calls {
                    let reply = call.await;
                    let is_fresh = matches!(
                        (act, reply),
                        (Succeed(_), Batch(_)) | (Fail(_), Body(_) | Shared(_))
                    );
                    assert!(is_fresh, "{reply:?}");
                }
            })
        };
        replies((0..8).map(client)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn share_in_flight_joins_a_running_fetch_of_the_same_key_only() {
    let backend = Backend::healthy();
    let replies = backend
        .run(sharing, &[(0, 1), (0, 2), (5, 2), (5, 3)])
        .await;
    assert_eq!(replies, [Batch(10), Batch(10), Stale(10), Batch(16)]);
    assert_eq!(backend.batches(), [(0, vec![1, 2]), (6, vec![3])]);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn share_in_flight_remembers_nothing_once_the_fetch_ends() {
    let backend = Backend::healthy();
    let replies = backend.run(sharing, &[(0, 1), (5, 2), (12, 1)]).await;
    assert_eq!(replies, [Batch(10), Batch(16), Batch(23)]);
}

#[tokio::test(start_paused = true)]
async fn share_in_flight_shares_the_deadline_and_the_fallback() {
    let backend = Backend::new(&[Hang], &[Succeed(1)]);
    let replies = backend.run(sharing, &[(0, 1), (400, 1)]).await;
    assert_eq!(replies, [Body(501), Shared(501)]);
}

#[tokio::test(start_paused = true)]
async fn share_in_flight_does_not_join_a_fetch_that_left_the_key_out() {
    collapsed!(windowed, share_in_flight, window_ms = 5);
    let backend = Backend::healthy();
    let tasks = [backend.spawn(windowed, 1, 2), backend.spawn(windowed, 8, 1)];
    let leaver = stalled_after(1, backend.call(windowed, 1)).await;
    backend.until(2).await;
    drop(leaver);
    assert_eq!(replies(tasks).await, [Batch(15), Batch(23)]);
    assert_eq!(backend.batches(), [(5, vec![2]), (13, vec![1])]);
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_batch_that_ends_late_touches_nothing_of_a_newer_one() {
    let backend = Backend::new(&[Succeed(600), Succeed(300)], &[Succeed(1)]);
    let late = stalled_after(2, backend.call(sharing, 1)).await;
    // Key 2 keeps the scope alive across the time-out.
    let tasks = [(450, 2), (510, 1), (700, 1)].map(|(at, id)| backend.spawn(sharing, at, id));
    backend.until(650).await;
    assert_eq!(late.await, Body(651));
    assert_eq!(replies(tasks).await, [Batch(751), Batch(811), Stale(811)]);
    backend.assert_nothing_left();
}
