//! Stats, metrics and logs.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use metrics_util::debugging::{DebugValue, DebuggingRecorder, Snapshotter};
use tokio::time::sleep;

use crate::backend::*;

/// Of 9 items, 2 are handled, 2 fail twice, 2 are stuck in the handler and 3 queue. A tenth is refused.
async fn eventful_flusher() -> Numbers {
    let builder = batches_of(2).name("audit").queue_capacity(3);
    let flusher = Backend::taking(ms(250)).behind(builder.retries(1, ms(500)));
    push_all(
        &flusher,
        [7701, 7702, 7703, FAILS, 7705, HANGS, 7707, 7708, 7709],
    )
    .await;
    flusher.try_push(7710).unwrap_err();
    sleep(HOUR).await;
    flusher
}

#[tokio::test(start_paused = true)]
async fn stats_account_for_every_item() {
    let flusher = eventful_flusher().await;
    assert_eq!(
        flusher.stats().to_string(),
        "audit: accepted 9 (queued 3, in flight 2, handled 2, failed 2, abandoned 0), \
         refused 1, batches 3, retries 1"
    );

    flusher.shutdown_timeout(ms(1)).await.unwrap_err();
    flusher.push(1).await.unwrap_err();
    let stats = flusher.stats();
    assert_eq!(
        (
            stats.accepted,
            stats.queue_depth,
            stats.abandoned,
            stats.refused
        ),
        (9, 0, 3, 2)
    );
}

/// What each series has recorded since the last call.
fn changes(recorder: &Snapshotter) -> BTreeMap<String, Vec<f64>> {
    let series = recorder
        .snapshot()
        .into_vec()
        .into_iter()
        .map(|(key, _, _, value)| {
            let labels: Vec<_> = key
                .key()
                .labels()
                .map(|it| (it.key(), it.value()))
                .collect();
            assert_eq!(labels, [("name", "audit")]);
            let values = match value {
                DebugValue::Counter(count) => vec![count as f64],
                DebugValue::Gauge(level) => vec![level.0],
                DebugValue::Histogram(samples) => samples.iter().map(|it| it.0).collect(),
            };
            (key.key().name().to_owned(), values)
        });
    series.collect()
}

#[tokio::test(start_paused = true)]
async fn metrics_tell_the_same_story_and_are_all_in_the_manual() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let flusher = eventful_flusher().await;

    let expected = [
        // The ninth item's batch is still gathering.
        ("accepted_total", vec![8.0]),
        ("queue_depth", vec![2.0]),
        ("refused_total", vec![1.0]),
        ("handled_total", vec![2.0]),
        ("failed_total", vec![2.0]),
        ("abandoned_total", vec![0.0]),
        ("batches_total", vec![3.0]),
        ("retries_total", vec![1.0]),
        ("splits_total", vec![0.0]),
        ("batch_size", vec![2.0, 2.0, 2.0]),
        ("queue_wait_seconds", vec![0.0, 0.25, 1.25]),
        ("batch_duration_seconds", vec![0.25, 1.0]),
    ];
    let expected =
        BTreeMap::from(expected.map(|(name, it)| (format!("collapse_flusher_{name}"), it)));
    assert_eq!(changes(&recorder.snapshotter()), expected);
    for name in expected.keys() {
        assert!(
            include_str!("../../../docs/flusher.md").contains(name),
            "{name}"
        );
    }

    flusher.shutdown_timeout(ms(1)).await.unwrap_err();
    let changes = changes(&recorder.snapshotter());
    assert_eq!(changes["collapse_flusher_accepted_total"], [1.0]);
    assert_eq!(changes["collapse_flusher_abandoned_total"], [3.0]);
    assert_eq!(changes["collapse_flusher_queue_depth"], [-2.0]);
}

#[tokio::test(start_paused = true)]
async fn metrics_count_a_batch_that_never_filled() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let flusher = Backend::instant().behind(Numbers::builder().name("audit"));
    flusher.submit(1).await.unwrap();

    let changes = changes(&recorder.snapshotter());
    assert_eq!(changes["collapse_flusher_accepted_total"], [1.0]);
    assert_eq!(changes["collapse_flusher_queue_depth"], [0.0]);
}

#[tokio::test(start_paused = true)]
async fn halving_is_counted_apart_from_batches_and_retries() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let flusher = Backend::instant().behind(batches_of(4).name("audit").split_if(|_| true));
    let splits = "collapse_flusher_splits_total";
    assert_eq!(changes(&recorder.snapshotter())[splits], [0.0]);
    push_all(&flusher, [1, 2, FAILS, 4]).await;
    flusher.flush().await.unwrap_err();

    assert_eq!(
        flusher.stats().to_string(),
        "audit: accepted 4 (queued 0, in flight 0, handled 3, failed 1, abandoned 0), \
         refused 0, batches 1, retries 0, splits 2"
    );
    let changes = changes(&recorder.snapshotter());
    let totals = ["handled", "failed", "batches", "retries", "splits"]
        .map(|it| changes[&format!("collapse_flusher_{it}_total")][0]);
    assert_eq!(totals, [3.0, 1.0, 1.0, 0.0, 2.0]);
}

#[test]
fn each_failure_is_logged_once_in_its_batchs_span_and_no_item_is() {
    let mut log = tempfile::tempfile().unwrap();
    let format = tracing_subscriber::fmt()
        .without_time()
        .with_ansi(false)
        .with_target(false);
    let subscriber = format.with_writer(log.try_clone().unwrap()).finish();
    // While there is just one subscriber, `tracing` asks the thread that first reaches a call site whether
    // anyone listens, and that may be another test's.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, || {
        paused_runtime().block_on(async {
            let flusher = Backend::instant().behind(batches_of(2).name("audit").retries(1, ms(10)));
            push_all(&flusher, [7701, 7702, 7703, FAILS, PANICS]).await;
            flusher.flush().await.unwrap_err();
            flusher.push(7706).await.unwrap();
        });
    });

    let mut text = String::new();
    log.rewind().unwrap();
    log.read_to_string(&mut text).unwrap();
    let expected = r#" WARN flusher_batch{flusher="audit" lane=0 size=2 trigger=Size}: batch will be retried name="audit" cause=the handler failed: disk full backoff=10ms
ERROR flusher_batch{flusher="audit" lane=0 size=2 trigger=Size}: batch failed name="audit" cause=the handler failed: disk full
ERROR flusher_batch{flusher="audit" lane=0 size=1 trigger=Flush}: batch failed name="audit" cause=the handler panicked: handler bug
ERROR lane ended with items unhandled: call `shutdown` before the runtime ends name="audit" lane=0 items=1
"#;
    assert_eq!(text, expected);
}
