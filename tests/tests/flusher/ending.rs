//! Shutdown, the last handle, and the end of the runtime.

use std::time::Duration;

use collapse_runtime::Trigger::{Shutdown, Size};
use collapse_runtime::flusher::{PushError, SubmitError};
use futures::executor::block_on;
use futures::{FutureExt, poll};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn shutdown_drains_and_then_every_handle_refuses() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(batches_of(2));
    push_all(&flusher, 1..=3).await;
    flusher.clone().shutdown().await.unwrap();

    assert_eq!(
        backend.timeline(),
        [(0, Size, vec![1, 2]), (10, Shutdown, vec![3])]
    );
    assert_eq!(backend.now_ms(), 20);
    assert_eq!(flusher.push(4).await, Err(PushError::Closed(4)));
    assert_eq!(flusher.try_push(5), Err(PushError::Closed(5)));
    assert_eq!(flusher.submit(6).await.unwrap_err().into_inner(), Some(6));
    flusher.shutdown_timeout(Duration::MAX).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn shutdown_hands_a_waiting_producer_its_item_at_once() {
    let flusher = Backend::instant().behind(batches_of(1).queue_capacity(1));
    push_all(&flusher, [HANGS, 2]).await;
    let mut waiting = Box::pin(flusher.push(3));
    assert!(poll!(&mut waiting).is_pending());

    assert!(flusher.shutdown().now_or_never().is_none());
    assert_eq!(waiting.now_or_never(), Some(Err(PushError::Closed(3))));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_shutdown_goes_on_draining_and_the_next_reports() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(batches_of(1));
    push_all(&flusher, [FAILS, 2]).await;
    timeout(ms(1), flusher.shutdown()).await.unwrap_err();
    sleep(ms(100)).await;

    assert_eq!(backend.batches(), [[FAILS], [2]]);
    assert_eq!(flusher.shutdown().await.unwrap_err().failed(), 1);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_drains_and_ends_the_tasks() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(500).lanes(3));
    drop(flusher.clone());
    flusher.push(1).await.unwrap();
    drop(flusher);
    settle().await;

    assert_eq!(backend.timeline(), [(0, Shutdown, vec![1])]);
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn shutdown_timeout_hands_back_what_is_behind_a_stuck_handler() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(2));
    push_all(&flusher, [1, HANGS, 3, 4]).await;
    let (submitted, flushed, patient, impatient) = tokio::join!(
        biased;
        flusher.submit(5),
        flusher.flush(),
        flusher.shutdown(),
        flusher.shutdown_timeout(ms(100)),
    );

    assert_eq!(backend.now_ms(), 100);
    assert!(matches!(submitted, Err(SubmitError::Abandoned)));
    assert_eq!(flushed.unwrap_err().abandoned(), 3);
    assert_eq!(patient.unwrap_err().into_inner(), []);
    let error = impatient.unwrap_err();
    assert_eq!(
        error.to_string(),
        "shutdown left items unhandled: 3 abandoned, 2 still with the handler"
    );
    assert_eq!(error.into_inner(), [3, 4, 5]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_timeout_hands_back_a_batch_that_waits_for_a_retry() {
    let (backend, dead) = (Backend::failing_first(1), DeadLetters::default());
    let flusher = backend.behind(dead.attach(batches_of(2).retries(5, ms(1000))));
    push_all(&flusher, 1..=3).await;
    let error = flusher.shutdown_timeout(ms(100)).await.unwrap_err();
    sleep(HOUR).await;

    assert_eq!((error.abandoned(), error.in_flight()), (3, 0));
    assert_eq!(error.into_inner(), [1, 2, 3]);
    assert_eq!(backend.batches(), [[1, 2]]);
    assert_eq!(dead.all(), []);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_outlasts_the_timeout_ends_its_attempt_but_gets_no_other() {
    let (backend, dead) = (Backend::taking(ms(200)), DeadLetters::default());
    let flusher = backend.behind(dead.attach(batches_of(1).lanes(2).retries(5, ms(10))));
    let (good, bad, shutdown) = tokio::join!(
        biased;
        flusher.submit(1),
        flusher.submit(FAILS),
        flusher.shutdown_timeout(ms(100)),
    );

    assert_eq!(shutdown.unwrap_err().in_flight(), 2);
    assert!(good.is_ok() && matches!(bad, Err(SubmitError::Failed(_))));
    assert_eq!(backend.batches(), [[1], [FAILS]]);
    assert_eq!(dead.all().len(), 1);
}

#[test]
fn when_the_runtime_ends_no_call_hangs_and_queued_items_can_be_had_back() {
    let runtime = paused_runtime();
    let flusher = runtime.block_on(async {
        let flusher = Backend::instant().behind(batches_of(1).queue_capacity(2));
        push_all(&flusher, [HANGS, 2]).await;
        settle().await;
        flusher
    });
    let mut accepted = Box::pin(flusher.submit(3));
    let mut waiting = Box::pin(flusher.push(4));
    block_on(async {
        assert!(poll!(&mut accepted).is_pending() && poll!(&mut waiting).is_pending())
    });
    drop(runtime);

    assert!(matches!(
        accepted.now_or_never(),
        Some(Err(SubmitError::Abandoned))
    ));
    assert_eq!(waiting.now_or_never(), Some(Err(PushError::Closed(4))));
    assert_eq!(flusher.try_push(5), Err(PushError::Closed(5)));
    assert_eq!(
        flusher
            .flush()
            .now_or_never()
            .unwrap()
            .unwrap_err()
            .abandoned(),
        3
    );
    let error = flusher.shutdown().now_or_never().unwrap().unwrap_err();
    assert_eq!(error.into_inner(), [2, 3]);
}

#[test]
fn a_runtime_that_never_polled_the_lanes_closes_them_too() {
    let runtime = paused_runtime();
    let flusher = runtime.block_on(async { Backend::instant().behind(batches_of(500)) });
    flusher.try_push(1).unwrap();
    drop(runtime);

    paused_runtime().block_on(async {
        assert_eq!(flusher.push(2).await, Err(PushError::Closed(2)));
        assert_eq!(flusher.shutdown().await.unwrap_err().into_inner(), [1]);
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn producers_racing_flush_and_shutdown_lose_nothing() {
    for round in 0..100 {
        let backend = Backend::instant();
        let flusher = backend.behind(batches_of(3).queue_capacity(4).lanes(1 + round % 3));
        let mut producers = JoinSet::new();
        for first in (10_000..).step_by(1_000_000).take(4) {
            let flusher = flusher.clone();
            producers.spawn(async move {
                let mut item = first;
                while flusher
                    .push(item)
                    .await
                    .map_err(|it| assert_eq!(it.into_inner(), item))
                    .is_ok()
                {
                    item += 1;
                }
                first..item
            });
        }
        for marker in 0..3 {
            flusher.push(marker).await.unwrap();
            flusher.flush().await.unwrap();
            assert!(backend.sorted_items().contains(&marker));
        }
        flusher.shutdown().await.unwrap();
        let handled = backend.sorted_items();

        let pushed = producers.join_all().await.into_iter().flatten();
        let mut accepted: Vec<_> = pushed.chain(0..3).collect();
        accepted.sort_unstable();
        assert_eq!(handled, accepted);
    }
}
