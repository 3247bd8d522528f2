//! What the snapshots count.

use collapse_runtime::{Flusher, request_scope, stats};
use tokio::time::{sleep, timeout};

use crate::support::{Backend, Fault, ask, collapsed, drop_runners, ms};

#[tokio::test(start_paused = true)]
async fn count_calls_merges_batches_keys_and_cache_hits() {
    collapsed!(get, name = "counted", request_cache);
    let backend = Backend::new();
    assert_eq!(stats::function("counted"), None);
    request_scope(async {
        ask([1, 2, 2, 3, 3, 3], |id| get(&backend, id)).await;
        ask([1, 4, 5], |id| get(&backend, id)).await;
    })
    .await;

    let stats = stats::function("counted").unwrap();
    assert_eq!(
        (stats.calls, stats.merged_calls, stats.cache_hits),
        (9, 3, 1)
    );
    assert_eq!((stats.batches, stats.keys), (2, 5));
    assert_eq!(
        stats.to_string(),
        "counted: calls 9 (merged 3, cached 1), waiting 0, \
         batches 2 (keys 5, failed 0, restarts 0), fallbacks 0"
    );
}

#[tokio::test(start_paused = true)]
async fn count_each_cause_of_fallback() {
    collapsed!(get, name = "causes");
    let backend = Backend::new();
    drop_runners(3, |id| get(&backend, id)).await;
    for (fault, calls) in Fault::OF_BATCH.into_iter().zip(2..) {
        backend.set_fault(Some(fault));
        ask(vec![7; calls], |id| get(&backend, id)).await;
    }
    assert_eq!(backend.bodies(), [4, 7, 7, 7, 7, 7]);

    let stats = stats::function("causes").unwrap();
    assert_eq!(
        (stats.batches, stats.failed_batches, stats.restarts),
        (6, 4, 2)
    );
    let by = &stats.fallbacks;
    let counts = [
        by.abandoned,
        by.timeout,
        by.error,
        by.panic,
        by.missing,
        by.duplicate,
    ];
    assert_eq!(counts, [1, 2, 3, 4, 5, 6]);
    assert_eq!(
        by.to_string(),
        "fallbacks 21 (timeout 2, error 3, panic 4, abandoned 1, missing 5, duplicate 6)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_restart_is_neither_a_second_batch_nor_a_failure() {
    collapsed!(get, name = "restarted");
    let backend = Backend::new();
    drop_runners(1, |id| get(&backend, id)).await;
    assert_eq!(backend.batch_sizes(), [4, 3]);
    let stats = stats::function("restarted").unwrap();
    assert_eq!((stats.batches, stats.keys, stats.restarts), (1, 4, 1));
    assert_eq!((stats.failed_batches, stats.fallbacks.total()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn on_error_counts_a_failed_batch_and_no_fallback() {
    collapsed!(get, name = "rejected", on_error = |error| error.clone());
    let backend = Backend::with(Fault::Error);
    assert!(get(&backend, 1).await.is_err());
    let stats = stats::function("rejected").unwrap();
    assert_eq!((stats.failed_batches, stats.fallbacks.total()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn queue_depth_is_the_callers_waiting_now() {
    collapsed!(get, name = "queued", window_ms = 20);
    let backend = Backend::new();
    let depths = async {
        let mut depths = Vec::new();
        for pause in [5, 10, 10, 10] {
            sleep(ms(pause)).await;
            depths.push(stats::function("queued").unwrap().queue_depth);
        }
        depths
    };
    let impatient = timeout(ms(10), get(&backend, 3));
    let (_, _, depths) = tokio::join!(ask([1, 1, 2], |id| get(&backend, id)), impatient, depths);
    assert_eq!(depths, [4, 3, 3, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_is_lost_between_threads() {
    collapsed!(get, name = "threaded", max_wait_ms = 60_000);
    let backend = &*Box::leak(Box::new(Backend::new()));
    let tasks = (0..2_000).map(|id| tokio::spawn(get(backend, id % 700)));
    futures::future::try_join_all(tasks).await.unwrap();

    let (stats, sizes) = (stats::function("threaded").unwrap(), backend.batch_sizes());
    assert_eq!((stats.calls, stats.queue_depth), (2_000, 0));
    assert_eq!(stats.keys + stats.merged_calls, 2_000);
    assert_eq!(stats.batches + stats.restarts, sizes.len() as u64);
}

#[tokio::test(start_paused = true)]
async fn the_snapshot_has_a_line_for_each_function_and_flusher() {
    collapsed!(get, name = "listed.reads");
    let backend = Backend::new();
    ask([1], |id| get(&backend, id)).await;
    let builder = Flusher::<u8>::builder().name("listed.writes");
    let flusher = builder.build(|_| async { Ok(()) }).unwrap();
    flusher.push(1).await.unwrap();

    let (snapshot, function) = (stats::snapshot(), stats::function("listed.reads").unwrap());
    assert!(snapshot.functions.contains(&function));
    assert!(snapshot.flushers.contains(&flusher.stats()));
    let text = snapshot.to_string();
    let lines: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("listed."))
        .collect();
    assert_eq!(lines, [function.to_string(), flusher.stats().to_string()]);
}
