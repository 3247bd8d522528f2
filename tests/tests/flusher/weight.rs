//! `max_batch_weight`. Each item weighs its own value.

use collapse_runtime::Trigger::{Shutdown, Size};

use crate::backend::*;

fn weighing(backend: &Backend, size: usize, limit: usize) -> Numbers {
    backend.behind(batches_of(size).max_batch_weight(limit, |item| *item as usize))
}

#[tokio::test(start_paused = true)]
async fn a_batch_leaves_when_it_reaches_either_limit_or_the_next_item_would_not_fit() {
    let backend = Backend::instant();
    let flusher = weighing(&backend, 3, 10);
    for items in [&[4, 6][..], &[7, 4], &[1, 1], &[2]] {
        push_all(&flusher, items.iter().copied()).await;
        settle().await;
    }
    flusher.shutdown().await.unwrap();

    assert_eq!(
        backend.timeline(),
        [
            (0, Size, vec![4, 6]),
            (1, Size, vec![7]),
            (2, Size, vec![4, 1, 1]),
            (4, Shutdown, vec![2]),
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_heavier_item_goes_alone_at_once_and_in_its_turn() {
    let backend = Backend::instant();
    let flusher = weighing(&backend, 500, 10);
    flusher.push(0).await.unwrap();
    let (batch, index) = flusher.submit(11).await.unwrap();

    assert_eq!((&batch[..], index), (&[11][..], 0));
    assert_eq!(
        backend.timeline(),
        [(0, Size, vec![0]), (0, Size, vec![11])]
    );
}

#[tokio::test(start_paused = true)]
async fn weights_whose_sum_overflows_do_not_share_a_batch() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(9).max_batch_weight(usize::MAX, |_| usize::MAX - 1));
    push_all(&flusher, [1, 2]).await;
    flusher.flush().await.unwrap();

    assert_eq!(backend.batches(), [[1], [2]]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_weighing_is_the_producers_and_takes_no_room() {
    let builder = batches_of(1).queue_capacity(1);
    let flusher = Backend::instant().behind(builder.max_batch_weight(9, |item| 9 / *item as usize));
    let producer = flusher.clone();
    let push = tokio::spawn(async move { producer.push(0).await });

    assert!(push.await.unwrap_err().is_panic());
    flusher.try_push(1).unwrap();
}
