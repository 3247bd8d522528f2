//! A full queue, and producers that give up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use collapse_runtime::flusher::PushError;
use futures::{FutureExt, poll};
use tokio::time::{advance, sleep, timeout};

use crate::backend::*;

/// Item 1 is with the handler for 100 ms, and item 2 fills the queue.
async fn full_flusher() -> (Backend, Numbers) {
    let backend = Backend::taking(ms(100));
    let flusher = backend.behind(batches_of(1).queue_capacity(1));
    push_all(&flusher, [1, 2]).await;
    (backend, flusher)
}

#[tokio::test(start_paused = true)]
async fn try_push_hands_the_item_back_and_push_waits() {
    let (backend, flusher) = full_flusher().await;
    assert_eq!(flusher.try_push(3), Err(PushError::Full(3)));

    flusher.push(4).await.unwrap();
    assert_eq!(backend.now_ms(), 100);
    flusher.shutdown().await.unwrap();
    assert_eq!(backend.batches(), [[1], [2], [4]]);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_does_not_take_the_place_of_a_waiting_producer() {
    let (backend, flusher) = full_flusher().await;
    let mut waiting = Box::pin(flusher.push(3));
    assert!(poll!(&mut waiting).is_pending());
    sleep(ms(150)).await;

    assert_eq!(flusher.try_push(4), Err(PushError::Full(4)));
    waiting.await.unwrap();
    flusher.shutdown().await.unwrap();
    assert_eq!(backend.batches(), [[1], [2], [3]]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_push_enqueues_nothing_and_passes_its_place_on() {
    let (backend, flusher) = full_flusher().await;
    let (mut cancelled, mut next) = (Box::pin(flusher.push(3)), Box::pin(flusher.push(4)));
    assert!(poll!(&mut cancelled).is_pending() && poll!(&mut next).is_pending());
    sleep(ms(150)).await;
    drop(cancelled);

    assert!(poll!(next).is_ready());
    flusher.shutdown().await.unwrap();
    assert_eq!(backend.batches(), [[1], [2], [4]]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_submit_is_still_delivered_once_accepted() {
    let backend = Backend::instant();
    let flusher = backend.behind(Numbers::builder());
    timeout(ms(1), flusher.submit(1)).await.unwrap_err();
    sleep(ms(50)).await;

    assert_eq!(backend.batches(), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_never_waits_shares_its_thread() {
    let flusher = Backend::instant().behind(batches_of(1));
    (0..10_000).for_each(|item| flusher.try_push(item).unwrap());
    let next_task = tokio::spawn(async move { flusher.stats().batches });
    assert_eq!(next_task.await.unwrap(), 1);
}

/// The batches that a full lane has started by the time that a producer who waited for room runs again.
async fn batches_before_a_producer_runs(capacity: u32, work_per_batch: Duration) -> u64 {
    let builder = batches_of(1).queue_capacity(capacity as usize);
    let handler = move |_| async move {
        // Moves the clock without giving up the thread.
        advance(work_per_batch).now_or_never();
        Ok(vec![])
    };
    let (opened, flusher) = tokio::sync::oneshot::channel::<Numbers>();
    // Spawned first, so that it is waiting for room before the lane starts.
    let producer = tokio::spawn(async move {
        let flusher = flusher.await.unwrap();
        flusher.push(capacity).await.unwrap();
        flusher.stats().batches
    });
    let flusher = builder.build(handler).unwrap();
    (0..capacity).for_each(|item| flusher.try_push(item).unwrap());
    opened.send(flusher).unwrap();
    producer.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_crowded_lane_catches_up_for_a_quarter_of_a_millisecond() {
    for (micros, batches) in [(1, 20), (100, 3), (250, 1)] {
        let work = Duration::from_micros(micros);
        assert_eq!(batches_before_a_producer_runs(20, work).await, batches);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowded_lane_shares_its_thread_even_if_the_clock_stands_still() {
    let batches = batches_before_a_producer_runs(10_000, Duration::ZERO).await;
    assert!(batches < 200, "{batches} batches");
}

#[tokio::test(start_paused = true)]
async fn a_producer_that_always_finds_room_shares_its_thread() {
    let flusher = Backend::instant().behind(batches_of(500));
    let ran = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&ran);
    tokio::spawn(async move { flag.store(true, Relaxed) });
    push_all(&flusher, 0..1000).await;

    assert!(ran.load(Relaxed));
}
