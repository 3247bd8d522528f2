//! A long run of lone calls takes short cuts, which must not keep later calls apart.

use std::sync::Arc;

use collapse_runtime::{request_collapser, stats};
use tokio::runtime::Builder;

use crate::backend::*;

async fn call_alone(backend: &Arc<Backend>, function: impl Function) {
    for id in 0..100 {
        backend.join(function, [id]).await;
    }
}

fn sizes(backend: &Backend) -> Vec<usize> {
    backend.batches().iter().map(|(_, ids)| ids.len()).collect()
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_ready_together_still_share_a_batch() {
    collapsed!(plain);
    collapsed!(pairs_up, min_batch_size = 2);
    async fn check(function: impl Function) {
        let (quiet, busy) = (Backend::healthy(), Backend::healthy());
        call_alone(&quiet, function).await;
        busy.join(function, 0..3).await;
        call_alone(&quiet, function).await;
        replies((0..4).map(|id| tokio::spawn(busy.call(function, id)))).await;
        assert_eq!((sizes(&busy), busy.bodies()), (vec![3, 4], vec![]));
    }
    check(plain).await;
    check(pairs_up).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_other_workers_and_a_minimum_size_only_the_first_of_a_burst_goes_alone() {
    collapsed!(pairs_up, min_batch_size = 2, max_wait_ms = 60_000);
    call_alone(&Backend::new(&[], &[]), pairs_up).await;
    // The clock is real, so a shorter body could be over before its first poll is.
    let backend = Backend::new(&[], &[Succeed(200)]);
    backend.join(pairs_up, 0..10).await;
    assert_eq!((backend.bodies().len(), sizes(&backend)), (1, vec![9]));
    backend.join(pairs_up, 0..10).await;
    assert_eq!((backend.bodies().len(), sizes(&backend)), (1, vec![9, 10]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn batching_resumes_even_if_the_body_never_waits() {
    collapsed!(pairs_up, min_batch_size = 2, max_wait_ms = 60_000);
    call_alone(&Backend::new(&[], &[]), pairs_up).await;
    let backend = Backend::new(&[], &[]);
    backend.join(pairs_up, 0..200).await;
    let bodies = backend.bodies().len();
    assert!((1..64).contains(&bodies), "{bodies}");
    assert_eq!(sizes(&backend), [200 - bodies]);
}

#[tokio::test(start_paused = true)]
async fn after_32_batches_of_one_key_a_lone_call_runs_the_body() {
    collapsed!(plain, name = "lone");
    let backend = Backend::healthy();
    call_alone(&backend, plain).await;
    assert_eq!((sizes(&backend), backend.bodies().len()), (vec![1; 32], 68));
    let stats = stats::function("lone").unwrap();
    assert_eq!((stats.unbatched_calls, stats.fallbacks.total()), (68, 0));
}

#[tokio::test(start_paused = true)]
async fn an_option_that_a_body_would_bypass_keeps_lone_calls_in_batches() {
    macro_rules! check {
        ($($option:tt)*) => {{
            collapsed!(function, $($option)*);
            let backend = Backend::healthy();
            call_alone(&backend, function).await;
            assert_eq!(sizes(&backend), [1; 100], "{}", stringify!($($option)*));
        }};
    }
    check!(min_batch_size = 1);
    check!(window_ms = 0);
    check!(spawn);
    check!(share_in_flight);
    check!(on_error = |_| Error(None));
    check!(on_timeout = || Error(None));
    check!(on_missing = fallback);
    check!(max_concurrent_batches = 9);
    check!(max_concurrent_fallbacks = 9);
}

#[test]
fn what_is_kept_for_the_next_call_does_not_keep_its_runtime() {
    #[request_collapser(batch = "Backend::batch", context(backend))]
    async fn by_address(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    let owned_by_runtimes = Arc::new(());
    for _ in 0..3 {
        let owned = Arc::clone(&owned_by_runtimes);
        let mut builder = Builder::new_current_thread();
        builder.on_thread_park(move || _ = Arc::clone(&owned));
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let backend = Backend::healthy();
            call_alone(&backend, by_address).await;
            assert_eq!((sizes(&backend), backend.bodies().len()), (vec![1; 32], 68));
            backend.assert_nothing_left();
        });
    }
    assert_eq!(Arc::strong_count(&owned_by_runtimes), 1);
}
