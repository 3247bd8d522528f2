//! What `flush` waits for, and what it reports.

use collapse_runtime::Trigger::{Flush, Time};
use futures::poll;
use tokio::time::{sleep, timeout};

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn delivers_at_once_and_returns_after_the_handler() {
    let backend = Backend::taking(ms(100));
    let flusher = backend.behind(batches_of(500).lanes(2));
    push_all(&flusher, 1..=3).await;
    flusher.flush().await.unwrap();

    assert_eq!(
        backend.timeline(),
        [(0, Flush, vec![1, 3]), (0, Flush, vec![2])]
    );
    assert_eq!(backend.now_ms(), 100);
}

#[tokio::test(start_paused = true)]
async fn waits_for_a_batch_that_is_already_running() {
    let backend = Backend::taking(ms(100));
    let flusher = backend.behind(batches_of(1));
    flusher.push(1).await.unwrap();
    settle().await;
    flusher.flush().await.unwrap();

    assert_eq!(backend.now_ms(), 100);
}

#[tokio::test(start_paused = true)]
async fn steady_traffic_cannot_keep_it_waiting() {
    let backend = Backend::taking(ms(100));
    let flusher = backend.behind(batches_of(2).queue_capacity(4));
    let producer = flusher.clone();
    tokio::spawn(async move { push_all(&producer, 1..).await });
    settle().await;
    flusher.flush().await.unwrap();

    assert_eq!(backend.now_ms(), 300);
    assert_eq!(backend.batches()[..3], [[1, 2], [3, 4], [5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn with_nothing_queued_it_sends_nothing_and_hurries_no_later_item() {
    let backend = Backend::instant();
    let flusher = backend.behind(Numbers::builder());
    flusher.flush().await.unwrap();
    flusher.submit(1).await.unwrap();

    assert_eq!(backend.timeline(), [(50, Time, vec![1])]);
}

#[tokio::test(start_paused = true)]
async fn reports_an_earlier_failure_once() {
    let flusher = Backend::instant().behind(batches_of(2));
    push_all(&flusher, [1, FAILS, 3]).await;
    sleep(ms(100)).await;

    let error = flusher.flush().await.unwrap_err();
    assert_eq!((error.failed(), error.abandoned()), (2, 0));
    assert_eq!(
        error.to_string(),
        "flush left items unhandled: 2 failed (the handler failed: disk full)"
    );
    flusher.flush().await.unwrap();
    flusher.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn overlapping_flushes_all_report_a_failure() {
    let flusher = Backend::taking(ms(10)).behind(batches_of(500));
    flusher.push(FAILS).await.unwrap();
    let (first, second) = tokio::join!(flusher.flush(), flusher.flush());

    assert_eq!([first, second].map(|it| it.unwrap_err().failed()), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_flush_still_delivers_and_swallows_no_failure() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(batches_of(500));
    flusher.push(FAILS).await.unwrap();
    timeout(ms(1), flusher.flush()).await.unwrap_err();
    sleep(ms(100)).await;

    assert_eq!(backend.timeline(), [(0, Flush, vec![FAILS])]);
    assert_eq!(flusher.flush().await.unwrap_err().failed(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flush_that_is_polled_late_leaves_later_failures_to_the_next() {
    let flusher = Backend::instant().behind(batches_of(1));
    flusher.push(1).await.unwrap();
    let mut early = Box::pin(flusher.flush());
    assert!(poll!(&mut early).is_pending());
    flusher.submit(FAILS).await.unwrap_err();

    early.await.unwrap();
    assert_eq!(flusher.flush().await.unwrap_err().failed(), 1);
}
