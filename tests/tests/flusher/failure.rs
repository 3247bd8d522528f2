//! Handlers that fail: retries and `on_failure`.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use collapse_runtime::flusher::{Failure, SubmitError};
use collapse_runtime::{Batch, Flusher};
use tokio::time::sleep;

use crate::backend::*;

const DISK_FULL: &str = "the handler failed: disk full";
const BUG: &str = "the handler panicked: handler bug";

#[tokio::test(start_paused = true)]
async fn a_failure_on_a_full_lane_is_reported_and_the_backlog_drains() {
    for (bad, cause) in [(FAILS, DISK_FULL), (PANICS, BUG)] {
        let (backend, dead) = (Backend::taking(ms(10)), DeadLetters::default());
        let flusher = backend.behind(dead.attach(batches_of(2).queue_capacity(4)));
        push_all(&flusher, [1, bad, 3, 4, 5, 6]).await;
        flusher.try_push(7).unwrap_err();
        sleep(ms(100)).await;

        assert_eq!(dead.all(), [(vec![1, bad], cause.into())]);
        assert_eq!(backend.batches(), [[1, bad], [3, 4], [5, 6]]);
    }
}

#[tokio::test(start_paused = true)]
async fn all_who_submitted_to_a_batch_share_its_error() {
    let flusher = Backend::instant().behind(batches_of(2));
    let (first, second) = tokio::join!(flusher.submit(1), flusher.submit(FAILS));
    let [first, second] = [first, second].map(|result| match result {
        Err(SubmitError::Failed(Failure::Error(error))) => error,
        other => panic!("{other:?}"),
    });

    assert_eq!(*first, "disk full");
    assert!(Arc::ptr_eq(&first, &second));
}

#[tokio::test(start_paused = true)]
async fn a_panic_before_the_handlers_future_exists_is_caught() {
    let flusher = Flusher::<u32>::builder()
        .build(|batch: Batch<u32>| {
            assert!(batch[0] != 1, "item {}", batch[0]);
            async { Ok(()) }
        })
        .unwrap();

    let error = flusher.submit(1).await.unwrap_err();
    assert_eq!(error.to_string(), "the handler panicked: item 1");
    flusher.submit(2).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_retry_goes_before_newer_items() {
    let (backend, dead) = (Backend::failing_first(2), DeadLetters::default());
    let flusher = backend.behind(dead.attach(batches_of(2).retries(2, ms(100))));
    push_all(&flusher, 1..=4).await;
    flusher.flush().await.unwrap();

    assert_eq!(backend.batches(), [[1, 2], [1, 2], [1, 2], [3, 4]]);
    assert_eq!(dead.all(), []);
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_to_its_limit_and_then_the_batch_is_reported_once() {
    let (backend, dead) = (Backend::instant(), DeadLetters::default());
    let flusher = backend.behind(dead.attach(batches_of(1).retries(4, ms(10_000))));
    flusher.submit(FAILS).await.unwrap_err();

    let seconds: Vec<_> = backend
        .calls()
        .iter()
        .map(|call| call.at_ms / 1000)
        .collect();
    assert_eq!(seconds, [0, 10, 30, 60, 90]);
    assert_eq!(dead.all(), [(vec![FAILS], DISK_FULL.into())]);
}

#[tokio::test(start_paused = true)]
async fn backoff_stops_doubling_at_max_backoff() {
    let backend = Backend::failing_first(50);
    let builder = batches_of(1).retries(u32::MAX, ms(100));
    let flusher = backend.behind(builder.max_backoff(ms(300)));
    flusher.submit(1).await.unwrap();

    assert_eq!(backend.now_ms(), 100 + 200 + 48 * 300);
}

#[tokio::test(start_paused = true)]
async fn only_an_error_that_retry_if_accepts_is_retried() {
    type Predicate = fn(&String) -> bool;
    let predicates: [(Predicate, _); 3] = [
        (|error| error == "disk full", 3),
        (|error| error == "connection reset", 1),
        (|_| panic!("predicate bug"), 1),
    ];
    for (is_passing, attempts) in predicates {
        let (backend, dead) = (Backend::instant(), DeadLetters::default());
        let builder = batches_of(1).retries(2, ms(10)).retry_if(is_passing);
        let flusher = backend.behind(dead.attach(builder));
        flusher.submit(FAILS).await.unwrap_err();

        assert_eq!(backend.batches().len(), attempts);
        assert_eq!(dead.all(), [(vec![FAILS], DISK_FULL.into())]);
        flusher.submit(1).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_retry_gets_the_items_without_on_failure_too() {
    let backend = Backend::failing_first(1);
    let flusher = backend.behind(batches_of(1).retries(1, ms(10)));
    flusher.submit(1).await.unwrap();

    assert_eq!(backend.batches(), [[1], [1]]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_not_retried() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(1).retries(3, ms(10)));

    assert_eq!(flusher.submit(PANICS).await.unwrap_err().to_string(), BUG);
    assert_eq!(backend.batches(), [[PANICS]]);
}

#[tokio::test(start_paused = true)]
async fn the_lane_waits_for_on_failure_and_survives_its_panic() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(1).on_failure(|_, _| async {
        sleep(ms(100)).await;
        panic!("on_failure bug");
    }));
    push_all(&flusher, [FAILS, 2]).await;

    assert_eq!(flusher.flush().await.unwrap_err().failed(), 1);
    assert_eq!(backend.batches(), [[FAILS], [2]]);
    assert_eq!(backend.now_ms(), 100);
}

#[tokio::test(start_paused = true)]
async fn an_item_whose_clone_panics_still_reaches_on_failure() {
    struct Unique;
    impl Clone for Unique {
        fn clone(&self) -> Self {
            panic!("no copies")
        }
    }
    static REPORTED: AtomicUsize = AtomicUsize::new(0);
    let flusher = Flusher::<Unique>::builder()
        .on_failure(|items, _| async move { _ = REPORTED.fetch_add(items.len(), Relaxed) })
        .build(|_| async { Ok(()) })
        .unwrap();

    for _ in 0..2 {
        let error = flusher.submit(Unique).await.unwrap_err();
        assert!(matches!(error, SubmitError::Failed(Failure::Panic(_))));
    }
    assert_eq!(REPORTED.load(Relaxed), 2);
}

/// Panics when it is displayed, and when it is dropped unless it is a clone.
#[derive(Debug)]
struct Brittle {
    is_clone: bool,
}

const BRITTLE: Brittle = Brittle { is_clone: false };

impl Clone for Brittle {
    fn clone(&self) -> Self {
        Self { is_clone: true }
    }
}

impl Drop for Brittle {
    fn drop(&mut self) {
        assert!(self.is_clone || std::thread::panicking(), "drop bug");
    }
}

impl Display for Brittle {
    fn fmt(&self, _: &mut Formatter<'_>) -> fmt::Result {
        panic!("display bug")
    }
}

/// Sends three batches of two, and returns how many items were handled and how many failed.
async fn fates<T, O, E>(flusher: Flusher<T, O, E>, item: fn() -> T) -> (u64, u64) {
    for _ in 0..3 {
        assert!(flusher.try_push(item()).is_ok() && flusher.try_push(item()).is_ok());
        sleep(ms(100)).await;
    }
    let stats = flusher.stats();
    // It holds the last error.
    std::mem::forget(flusher);
    (stats.handled, stats.failed)
}

#[tokio::test(start_paused = true)]
async fn a_lane_survives_a_panic_in_dropping_the_kept_items() {
    for (panics, expected) in [(false, (6, 0)), (true, (0, 6))] {
        let builder = Flusher::<Brittle>::builder().retries(1, ms(1));
        let flusher = builder.build(move |_| async move {
            assert!(!panics, "handler bug");
            Ok(())
        });
        assert_eq!(fates(flusher.unwrap(), || BRITTLE).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lane_survives_a_panic_in_dropping_the_output() {
    let flusher = Flusher::<u32, Brittle>::builder().build(|_| async { Ok(BRITTLE) });
    assert_eq!(fates(flusher.unwrap(), || 1).await, (6, 0));
}

#[tokio::test(start_paused = true)]
async fn a_lane_survives_a_panic_in_dropping_each_rejection() {
    let builder = Flusher::<u32, Brittle, Brittle>::builder().reject_items(|_, _| Some(BRITTLE));
    let flusher = builder.build(|_| async { Ok(BRITTLE) });
    assert_eq!(fates(flusher.unwrap(), || 1).await, (0, 6));
}

#[tokio::test(start_paused = true)]
async fn a_lane_survives_a_panic_in_displaying_or_dropping_the_error() {
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::fmt().with_test_writer().finish());
    for error in [|| Brittle { is_clone: true }, || BRITTLE] {
        let builder = Flusher::<u32, (), Brittle>::builder().retries(1, ms(1));
        let flusher = builder.build(move |_| async move { Err(error()) });
        assert_eq!(fates(flusher.unwrap(), || 1).await, (0, 6));
    }
}
