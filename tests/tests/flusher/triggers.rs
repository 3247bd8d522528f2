//! When a batch leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use collapse_runtime::Trigger::{Size, Time};
use tokio::time::sleep;

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn full_batches_leave_by_size_and_the_rest_by_time() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(5).window(ms(1000)));
    for item in 1..=12 {
        flusher.push(item).await.unwrap();
        sleep(ms(100)).await;
    }
    sleep(HOUR).await;

    let expected = [
        (400, Size, vec![1, 2, 3, 4, 5]),
        (900, Size, vec![6, 7, 8, 9, 10]),
        (2000, Time, vec![11, 12]),
    ];
    assert_eq!(backend.timeline(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_goes_back_to_back_and_its_rest_is_timed_from_its_oldest_item() {
    let backend = Backend::taking(ms(100));
    let flusher = backend.behind(batches_of(4).window(ms(1000)));
    push_all(&flusher, 1..=4).await;
    sleep(ms(30)).await;
    push_all(&flusher, 5..=13).await;
    sleep(ms(30)).await;
    push_all(&flusher, [14]).await;
    sleep(HOUR).await;

    let expected = [
        (0, Size, vec![1, 2, 3, 4]),
        (100, Size, vec![5, 6, 7, 8]),
        (200, Size, vec![9, 10, 11, 12]),
        (1030, Time, vec![13, 14]),
    ];
    assert_eq!(backend.timeline(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_lane_smaller_than_a_batch_leaves_when_it_is_full() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(500).queue_capacity(2));
    push_all(&flusher, 1..=5).await;
    settle().await;

    assert_eq!(
        backend.timeline(),
        [(0, Size, vec![1, 2]), (0, Size, vec![3, 4])]
    );
}

#[tokio::test(start_paused = true)]
async fn a_zero_window_gathers_only_while_the_handler_is_busy() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(batches_of(500).window(Duration::ZERO));
    for item in 1..=4 {
        flusher.push(item).await.unwrap();
        settle().await;
    }
    sleep(HOUR).await;

    assert_eq!(
        backend.timeline(),
        [(0, Time, vec![1]), (10, Time, vec![2, 3, 4])]
    );
}

#[test]
fn an_idle_flusher_does_not_tick() {
    let parks = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&parks);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .on_thread_park(move || _ = counter.fetch_add(1, Relaxed))
        .build()
        .unwrap();
    runtime.block_on(async {
        let backend = Backend::instant();
        let flusher = backend.behind(Numbers::builder().lanes(4));
        flusher.submit(1).await.unwrap();
        parks.store(0, Relaxed);
        sleep(HOUR).await;

        // Our own timer takes a few, as it descends tokio's wheel. A tick per window would take 72,000.
        assert!(parks.load(Relaxed) < 10, "{parks:?} parks");
        assert_eq!(backend.batches(), [[1]]);
    });
}

#[tokio::test(start_paused = true)]
async fn submit_gives_each_item_the_output_and_its_index() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(3).window(ms(50)));
    flusher.push(10).await.unwrap();
    let (a, b, c) =
        tokio::try_join!(flusher.submit(11), flusher.submit(12), flusher.submit(13)).unwrap();

    assert!(Arc::ptr_eq(&a.0, &b.0));
    assert_eq!([a, b, c].map(|(batch, index)| batch[index]), [11, 12, 13]);
    assert_eq!(
        backend.timeline(),
        [(0, Size, vec![10, 11, 12]), (50, Time, vec![13])]
    );
}
