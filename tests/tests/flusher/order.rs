//! Many submits that one task has under way at once.

use futures::future::join_all;
use futures::{StreamExt, poll, stream};

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn pipelined_submits_are_accepted_in_the_order_first_polled() {
    for capacity in [10_000, 200, 7] {
        let backend = Backend::taking(ms(3));
        let builder = Numbers::builder().queue_capacity(capacity).lanes(2);
        let flusher = backend.behind(builder.route_by(|_| "one key"));
        join_all((0..300).map(|item| flusher.submit(item))).await;
        let submits = stream::iter(300..1500).map(|item| flusher.submit(item));
        submits.buffered(300).count().await;

        let items = backend.batches().concat();
        assert!(items.into_iter().eq(0..1500), "capacity {capacity}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_submit_that_finds_room_stays_behind_those_that_waited_for_it() {
    let backend = Backend::instant();
    let flusher = backend.behind(Numbers::builder().queue_capacity(4));
    push_all(&flusher, 0..4).await;
    let [mut first, mut cancelled, mut second] =
        [4, 99, 5].map(|item| Box::pin(flusher.submit(item)));
    for waiting in [&mut first, &mut cancelled, &mut second] {
        assert!(poll!(waiting).is_pending());
    }
    settle().await;
    drop(cancelled);

    join_all([Box::pin(flusher.submit(6)), second, first]).await;
    assert_eq!(backend.batches(), [vec![0, 1, 2, 3], vec![4, 5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_a_submit_that_waits_behind_an_unpolled_one() {
    let flusher = Backend::instant().behind(batches_of(1).queue_capacity(1));
    flusher.try_push(0).unwrap();
    let [mut unpolled, mut behind] = [1, 2].map(|item| Box::pin(flusher.submit(item)));
    assert!(poll!(&mut unpolled).is_pending() && poll!(&mut behind).is_pending());
    flusher.shutdown().await.unwrap();

    let refused = poll!(behind).map(|result| result.unwrap_err().into_inner());
    assert_eq!(refused, Some(2).into());
}

#[tokio::test(start_paused = true)]
async fn a_submit_passes_one_that_is_no_longer_polled() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(1).queue_capacity(2));
    (0..2).for_each(|item| flusher.try_push(item).unwrap());
    let mut unpolled = Box::pin(flusher.submit(2));
    assert!(poll!(&mut unpolled).is_pending());

    let passing = tokio::time::timeout(ms(11), flusher.submit(3));
    passing.await.expect("it is not held up").unwrap();
    unpolled.await.unwrap();
    assert_eq!(backend.batches(), [[0], [1], [3], [2]]);
}
