//! What reaches a recorder of the `metrics` crate.

use collapse_runtime::request_scope;
use metrics::set_default_local_recorder;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::sleep;

use crate::support::{Backend, Fault, ask, collapsed, drop_runners, ms};

/// A line for each series, with its change since this was last called. All must be labelled `name`.
pub fn changes(recorder: &DebuggingRecorder, name: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let mut labels = key
            .key()
            .labels()
            .map(|label| format!("{}={}", label.key(), label.value()));
        assert_eq!(labels.next(), Some(format!("name={name}")));
        let labels: String = labels.map(|label| format!("{{{label}}}")).collect();
        let value = match value {
            DebugValue::Counter(count) => format!("counter {count}"),
            DebugValue::Gauge(level) => format!("gauge {level}"),
            DebugValue::Histogram(samples) => format!("histogram {samples:?}"),
        };
        lines.push(format!("{}{labels} {value}", key.key().name()));
    }
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn every_series_has_its_value_and_unused_counters_are_zero() {
    collapsed!(get, name = "metered", window_ms = 25, request_cache);
    let (backend, recorder) = (Backend::new(), DebuggingRecorder::new());
    let _local = set_default_local_recorder(&recorder);
    request_scope(async {
        ask([1, 2, 2, 3, 3, 3], |id| get(&backend, id)).await;
        ask([1, 4, 5], |id| get(&backend, id)).await;
    })
    .await;
    assert_eq!(
        changes(&recorder, "metered"),
        [
            "collapse_batch_duration_seconds histogram [0.01, 0.01]",
            "collapse_batch_size histogram [3.0, 2.0]",
            "collapse_batches_total counter 2",
            "collapse_cache_hits_total counter 1",
            "collapse_calls_total counter 9",
            "collapse_failed_batches_total counter 0",
            "collapse_fallbacks_total{cause=abandoned} counter 0",
            "collapse_fallbacks_total{cause=duplicate} counter 0",
            "collapse_fallbacks_total{cause=error} counter 0",
            "collapse_fallbacks_total{cause=missing} counter 0",
            "collapse_fallbacks_total{cause=panic} counter 0",
            "collapse_fallbacks_total{cause=suspended} counter 0",
            "collapse_fallbacks_total{cause=timeout} counter 0",
            "collapse_keys_total counter 5",
            "collapse_merged_calls_total counter 3",
            "collapse_mismatches_total counter 0",
            "collapse_queue_depth gauge 0",
            "collapse_queue_wait_seconds histogram [0.025, 0.025]",
            "collapse_resent_batches_total counter 0",
            "collapse_restarts_total counter 0",
            "collapse_split_batches_total counter 0",
            "collapse_unbatched_calls_total counter 0",
            "collapse_verified_total counter 0",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn failures_reach_a_recorder_installed_after_the_first_call() {
    collapsed!(get, name = "failing");
    let (backend, recorder) = (Backend::new(), DebuggingRecorder::new());
    ask([1], |id| get(&backend, id)).await;
    let _local = set_default_local_recorder(&recorder);

    drop_runners(3, |id| get(&backend, id)).await;
    for (fault, calls) in Fault::OF_BATCH.into_iter().zip(2..) {
        backend.set_fault(Some(fault));
        ask(0..calls, |id| get(&backend, id)).await;
    }
    let mut counters = changes(&recorder, "failing");
    counters.retain(|line| line.contains("counter"));
    assert_eq!(
        counters,
        [
            "collapse_batches_total counter 6",
            "collapse_calls_total counter 24",
            "collapse_failed_batches_total counter 4",
            "collapse_fallbacks_total{cause=abandoned} counter 1",
            "collapse_fallbacks_total{cause=duplicate} counter 6",
            "collapse_fallbacks_total{cause=error} counter 3",
            "collapse_fallbacks_total{cause=missing} counter 5",
            "collapse_fallbacks_total{cause=panic} counter 4",
            "collapse_fallbacks_total{cause=timeout} counter 2",
            "collapse_keys_total counter 24",
            "collapse_restarts_total counter 2",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn queue_depth_follows_the_backlog_back_to_zero() {
    collapsed!(
        get,
        name = "backlog",
        max_batch_size = 2,
        max_concurrent_batches = 1
    );
    let (backend, recorder) = (Backend::new(), DebuggingRecorder::new());
    let _local = set_default_local_recorder(&recorder);
    tokio::join!(ask(0..6, |id| get(&backend, id)), async {
        sleep(ms(5)).await;
        for change in [0, 4, -2, -2] {
            let expected = format!("collapse_queue_depth gauge {change}");
            assert!(
                changes(&recorder, "backlog").contains(&expected),
                "{expected}"
            );
            sleep(ms(10)).await;
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_function_with_verify_has_its_series_from_the_start() {
    collapsed!(get, name = "checked", verify = 0);
    let (backend, recorder) = (Backend::new(), DebuggingRecorder::new());
    let _local = set_default_local_recorder(&recorder);
    for (verify, verified) in [(0, 0), (1, 2)] {
        let settings = collapse_runtime::Settings::new().verify(verify);
        settings.apply_to("checked").unwrap();
        ask([1, 2], |id| get(&backend, id)).await;
        let series = changes(&recorder, "checked");
        assert!(series.contains(&format!("collapse_verified_total counter {verified}")));
        assert!(series.contains(&"collapse_mismatches_total counter 0".to_owned()));
    }
}
