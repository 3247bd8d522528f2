//! When a batch leaves: the adaptive period, `window_ms` and `max_batch_size`.

use std::sync::Arc;

use crate::backend::*;

collapsed!(windowed, window_ms = 100);

fn send_twenty_full_batches(backend: &Arc<Backend>) {
    for id in 0..20 * 500 {
        backend.spawn(get, 0, id);
    }
}

#[tokio::test(start_paused = true)]
async fn a_join_all_of_200_makes_one_batch_at_once() {
    let backend = Backend::healthy();
    assert_eq!(backend.join(get, 0..200).await, [Batch(10); 200]);
    assert_eq!(backend.batches(), [(0, Vec::from_iter(0..200))]);
}

#[tokio::test(start_paused = true)]
async fn tasks_that_are_ready_together_make_one_batch() {
    let backend = Backend::healthy();
    let tasks = (0..400).map(|id| tokio::spawn(backend.call(get, id)));
    assert_eq!(replies(tasks).await, [Batch(10); 400]);
    assert_eq!(backend.batches(), [(0, Vec::from_iter(0..400))]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_holds_each_key_once_in_order_of_arrival() {
    let backend = Backend::healthy();
    assert_eq!(backend.join(get, [7, 3, 7, 9, 3]).await, [Batch(10); 5]);
    assert_eq!(backend.batches(), [(0, vec![7, 3, 9])]);
}

#[tokio::test(start_paused = true)]
async fn the_period_starts_at_a_millisecond_and_grows_with_the_batches_in_flight() {
    let backend = Backend::new(&[Succeed(400)], &[]);
    backend
        .run(get, &[(0, 0), (20, 1), (40, 2), (60, 3), (80, 4)])
        .await;
    let starts = backend.batches().into_iter().map(|(at, _)| at);
    assert_eq!(Vec::from_iter(starts), [0, 21, 42, 64, 88]);
}

#[tokio::test(start_paused = true)]
async fn the_period_stops_at_a_quarter_of_max_wait() {
    let backend = Backend::new(&[Succeed(300)], &[]);
    send_twenty_full_batches(&backend);
    assert_eq!(backend.run(get, &[(10, 1)]).await, [Batch(435)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_leaves_when_those_in_flight_return() {
    let backend = Backend::new(&[Succeed(30)], &[]);
    send_twenty_full_batches(&backend);
    assert_eq!(backend.run(get, &[(10, 1)]).await, [Batch(60)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_follows_another_does_not_wait_for_the_timers_next_tick() {
    let backend = Backend::with_pool(0, &[Succeed(0)], &[]);
    tokio::time::advance(ms(1) / 10).await;
    let first = stalled_after(2, backend.call(get, 1)).await;
    let second = stalled_after(1, backend.call(get, 2)).await;
    backend.pool.add_permits(1);
    assert_eq!((first.await, second.await), (Batch(0), Batch(0)));
}

#[tokio::test(start_paused = true)]
async fn the_period_shrinks_as_batches_return() {
    let backend = Backend::new(&[Succeed(400), Succeed(30)], &[]);
    send_twenty_full_batches(&backend);
    assert_eq!(backend.run(get, &[(10, 1)]).await, [Batch(60)]);
}

#[tokio::test(start_paused = true)]
async fn another_scopes_batch_in_flight_delays_nobody() {
    let (slow, other) = (Backend::new(&[Succeed(100)], &[]), Backend::healthy());
    let tasks = [slow.spawn(get, 0, 1), other.spawn(get, 5, 1)];
    assert_eq!(replies(tasks).await, [Batch(100), Batch(15)]);
}

#[tokio::test(start_paused = true)]
async fn clients_that_call_in_a_loop_stay_in_one_batch() {
    let backend = Backend::healthy();
    let client = |id| {
        let calls = [(); 5].map(|()| backend.call(get, id));
        tokio::spawn(async {
            for call in calls {
                call.await;
            }
        })
    };
    replies((0..100).map(client)).await;
    let sizes = backend
        .batches()
        .into_iter()
        .map(|(at, ids)| (at, ids.len()));
    assert_eq!(
        Vec::from_iter(sizes),
        [0, 10, 20, 30, 40].map(|at| (at, 100))
    );
}

#[tokio::test(start_paused = true)]
async fn a_window_runs_from_its_first_key_and_later_keys_never_extend_it() {
    let backend = Backend::healthy();
    let calls = [(0, 0), (40, 1), (80, 2), (120, 3), (160, 4), (200, 5)];
    let replies = backend.run(windowed, &calls).await;
    assert_eq!(replies, [110, 110, 110, 230, 230, 230].map(Batch));
    assert_eq!(
        backend.batches(),
        [(100, vec![0, 1, 2]), (220, vec![3, 4, 5])]
    );
}

#[tokio::test(start_paused = true)]
async fn a_window_is_not_cut_short_when_the_batch_before_it_returns() {
    let backend = Backend::healthy();
    let replies = backend.run(windowed, &[(0, 1), (105, 2)]).await;
    assert_eq!(replies, [Batch(110), Batch(215)]);
}

#[tokio::test(start_paused = true)]
async fn a_window_of_zero_gathers_only_ready_callers_whatever_is_in_flight() {
    collapsed!(eager, window_ms = 0);
    let backend = Backend::healthy();
    let replies = backend
        .run(eager, &[(0, 1), (0, 2), (3, 3), (3, 4), (4, 5)])
        .await;
    assert_eq!(replies, [10, 10, 13, 13, 14].map(Batch));
    assert_eq!(backend.batches().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_full_batch_leaves_at_once_and_the_rest_wait_for_their_window() {
    collapsed!(threes, window_ms = 100, max_batch_size = 3);
    let backend = Backend::healthy();
    backend.join(threes, 0..7).await;
    let expected = [(0, vec![0, 1, 2]), (0, vec![3, 4, 5]), (100, vec![6])];
    assert_eq!(backend.batches(), expected);
}

#[tokio::test(start_paused = true)]
async fn only_distinct_keys_fill_a_batch() {
    collapsed!(threes, window_ms = 100, max_batch_size = 3);
    let backend = Backend::healthy();
    let replies = backend
        .run(threes, &[(0, 1), (1, 1), (2, 2), (3, 2), (4, 3)])
        .await;
    assert_eq!(replies, [Batch(14); 5]);
    assert_eq!(backend.batches(), [(4, vec![1, 2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_holds_500_keys_by_default() {
    let backend = Backend::healthy();
    backend.join(get, 0..501).await;
    assert_eq!(
        backend.batches(),
        [(0, Vec::from_iter(0..500)), (1, vec![500])]
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_size_of_one_sends_each_key_alone() {
    collapsed!(singly, max_batch_size = 1);
    let backend = Backend::healthy();
    assert_eq!(backend.join(singly, [1, 2]).await, [Batch(10); 2]);
    assert_eq!(backend.batches(), [(0, vec![1]), (0, vec![2])]);
}
