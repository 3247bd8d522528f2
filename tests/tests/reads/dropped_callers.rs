//! Promise 5: dropping a caller never fails another.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use collapse_runtime::request_collapser;

use crate::backend::*;

collapsed!(windowed, window_ms = 20);

/// Drops `call` in place of its poll number `nth`, counted from 0.
async fn dropped_at(nth: usize, mut call: Call) -> Option<Reply> {
    let mut polls = 0..nth;
    poll_fn(|cx| match polls.next() {
        Some(_) => call.as_mut().poll(cx).map(Some),
        None => Poll::Ready(None),
    })
    .await
}

/// Drops each of four callers at each of its awaits, and expects `is_on_time` of the others.
async fn drop_each_in_turn(function: impl Function, act: Act, is_on_time: fn(&Reply) -> bool) {
    for victim in 0..4 {
        for nth in 1.. {
            // Or the failures of the cases before would add up, and suspend batching.
            Backend::new(&[], &[]).join(function, 0..40).await;
            let backend = Backend::new(&[act], &[Succeed(5)]);
            let ids = [1, 2, 1, 3];
            let tasks = ids.iter().enumerate().map(|(caller, id)| {
                let nth = if caller == victim { nth } else { usize::MAX };
                tokio::spawn(dropped_at(nth, backend.call(function, *id)))
            });
            let replies = replies(tasks).await;
            let case = format!("{act:?}, caller {victim} at poll {nth}: {replies:?}");
            assert!(replies.iter().flatten().all(is_on_time), "{case}");
            backend.assert_nothing_left();

            let sent = backend.batches().len();
            let retry = backend.join(function, [ids[victim]]).await;
            assert!(matches!(retry[..], [Batch(_) | Body(_)]), "{case}");
            assert_eq!(backend.batches()[sent].1, [ids[victim]], "{case}");
            if replies[victim].is_some() {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whoever_is_dropped_at_whichever_await_the_rest_are_answered_on_time() {
    collapsed!(get, min_batch_size = 1);
    collapsed!(
        limited,
        max_batch_size = 2,
        max_concurrent_batches = 1,
        max_concurrent_fallbacks = 1
    );
    // A runner that is dropped as its batch returns costs the others a second batch.
    drop_each_in_turn(get, Succeed(10), |reply| matches!(reply, Batch(10 | 20))).await;
    drop_each_in_turn(windowed, Succeed(10), |reply| {
        matches!(reply, Batch(30 | 40))
    })
    .await;
    drop_each_in_turn(limited, Succeed(10), |reply| matches!(reply, Batch(..=30))).await;
    drop_each_in_turn(get, Fail(10), |reply| {
        matches!(reply, Body(..=25) | Shared(..=25))
    })
    .await;
    drop_each_in_turn(get, Hang, |reply| {
        matches!(reply, Body(..=510) | Shared(..=510))
    })
    .await;
    drop_each_in_turn(limited, Fail(10), |reply| {
        matches!(reply, Body(..=40) | Shared(..=40))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_batch_is_sent_when_all_callers_leave() {
    let backend = Backend::healthy();
    let first = stalled_after(1, backend.call(windowed, 1)).await;
    let second = stalled_after(1, backend.call(windowed, 2)).await;
    drop((first, second));
    backend.assert_nothing_left();
    backend.until(1000).await;
    assert_eq!(backend.batches(), []);
}

#[tokio::test(start_paused = true)]
async fn only_keys_that_somebody_still_wants_are_sent() {
    let backend = Backend::healthy();
    let [a, b, c, d] = [1, 2, 3, 3].map(|id| backend.spawn(windowed, 0, id));
    let [e, f] = [4, 5].map(|id| backend.spawn(windowed, 0, id));
    let wanted_again = backend.spawn(windowed, 10, 4);
    backend.until(5).await;
    [a, c, e].iter().for_each(|task| task.abort());
    assert_eq!(replies([b, d, f, wanted_again]).await, [Batch(30); 4]);
    assert_eq!(backend.batches(), [(20, vec![2, 3, 4, 5])]);
}

#[tokio::test(start_paused = true)]
async fn keys_that_nobody_wants_do_not_fill_a_batch() {
    collapsed!(threes, window_ms = 20, max_batch_size = 3);
    let backend = Backend::healthy();
    let [leaver, rest @ ..] =
        [(0, 1), (0, 2), (4, 3), (6, 4)].map(|(at, id)| backend.spawn(threes, at, id));
    backend.until(2).await;
    leaver.abort();
    assert_eq!(replies(rest).await, [Batch(16); 3]);
    assert_eq!(backend.batches(), [(6, vec![2, 3, 4])]);
}

#[tokio::test(start_paused = true)]
async fn positional_values_reach_their_own_keys_when_others_are_left_out() {
    #[request_collapser(batch = "in_order", context(backend), positional, window_ms = 20)]
    async fn positional(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    async fn in_order(backend: Arc<Backend>, keys: &[Key]) -> Result<Vec<Row>, Error> {
        let rows = backend.batch(keys).await?;
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }
    let backend = Backend::healthy();
    let [a, b, c, d, runner] = [1, 2, 3, 4, 5].map(|id| backend.spawn(positional, 0, id));
    backend.until(5).await;
    [a, c].iter().for_each(|task| task.abort());
    backend.until(25).await;
    runner.abort();
    assert_eq!(replies([b, d]).await, [Batch(35); 2]);
    assert_eq!(backend.batches(), [(20, vec![2, 4, 5]), (25, vec![2, 4])]);
}

#[tokio::test(start_paused = true)]
async fn another_caller_takes_over_at_once_from_a_dropped_runner() {
    let backend = Backend::healthy();
    let [runner, rest @ ..] = [1, 2, 3].map(|id| backend.spawn(get, 0, id));
    backend.until(4).await;
    runner.abort();
    assert_eq!(replies(rest).await, [Batch(14); 2]);
    assert_eq!(backend.batches(), [(0, vec![1, 2, 3]), (4, vec![2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_caller_that_only_waits_does_not_restart_the_batch() {
    let backend = Backend::healthy();
    let [runner, waiter, last] = [1, 2, 3].map(|id| backend.spawn(get, 0, id));
    backend.until(4).await;
    last.abort();
    assert_eq!(replies([runner, waiter]).await, [Batch(10); 2]);
    assert_eq!(backend.batches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_restarted_batch_keeps_its_deadline() {
    let backend = Backend::new(&[Succeed(400)], &[Succeed(1)]);
    let [runner, other] = [1, 2].map(|id| backend.spawn(get, 0, id));
    backend.until(300).await;
    runner.abort();
    assert_eq!(replies([other]).await, [Body(501)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_restarted_twice_and_then_its_callers_fall_back() {
    let backend = Backend::healthy();
    let [first, survivor, third, second] = [1, 2, 3, 4].map(|id| backend.spawn(get, 0, id));
    for (at, runner) in [(2, first), (4, second), (6, third)] {
        backend.until(at).await;
        runner.abort();
    }
    assert_eq!(replies([survivor]).await, [Body(7)]);
    let expected = [(0, vec![1, 2, 3, 4]), (2, vec![2, 3, 4]), (4, vec![2, 3])];
    assert_eq!(backend.batches(), expected);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_dropped_runners_connection_is_free_for_its_successor() {
    let backend = Backend::with_pool(1, &[Succeed(10)], &[]);
    let [runner, other] = [1, 2].map(|id| backend.spawn(get, 0, id));
    backend.until(4).await;
    runner.abort();
    assert_eq!(replies([other]).await, [Batch(14)]);
}
