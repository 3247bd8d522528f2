//! What an operator sees while the backend is in trouble.

use std::time::Duration;

use collapse_runtime::stats::{self, FunctionStats};
use collapse_runtime::{Settings, request_collapser};
use futures::future::join_all;
use metrics::set_default_local_recorder;
use metrics_util::debugging::DebuggingRecorder;
use tokio::time::{Instant, sleep};
use tracing::Level;

use crate::metrics::changes;
use crate::support::tracing::{Entry, entries};
use crate::support::{Answer, Backend, Fault, LATENCY, ask, collapsed};

fn stats(name: &str) -> FunctionStats {
    stats::function(name).unwrap()
}

/// Asserts how these series have changed since the recorder was last read.
#[track_caller]
fn assert_series(recorder: &DebuggingRecorder, name: &str, expected: &[(&str, i64)]) {
    let lines = changes(recorder, name);
    for (series, value) in expected {
        let line = format!("collapse_{series} {value}");
        assert!(lines.contains(&line), "no `{line}` in {lines:#?}");
    }
}

fn lines_about(subject: &str) -> Vec<Entry> {
    let is_about = |message: &String| message.starts_with(subject);
    let mut lines = entries();
    lines.retain(|line| line.fields.get("message").is_some_and(is_about));
    lines
}

/// Five clients that call again as soon as all have their answers.
async fn keep_calling<F: Future<Output = Answer>>(seconds: u64, call: impl Fn(u32) -> F) {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        join_all((0..5).map(&call)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_fallback_limit_shows_from_the_first_fallback_and_follows_the_backend() {
    collapsed!(get, name = "trouble.limit");
    let (backend, recorder) = (Backend::with(Fault::NoRows), DebuggingRecorder::new());
    let _local = set_default_local_recorder(&recorder);
    let assert_limit = |limit: u64| {
        assert_eq!(stats("trouble.limit").fallback_limit, limit);
        let gauge = ("fallback_limit gauge", limit as i64);
        assert_series(&recorder, "trouble.limit", &[gauge]);
    };

    ask([1], |id| get(&backend, id)).await;
    assert_limit(64);

    // The bodies stay quick however many run.
    ask(0..400, |id| get(&backend, id)).await;
    let raised = stats("trouble.limit").fallback_limit;
    assert!(raised > 64, "{raised}");
    assert_limit(raised);

    let written = Settings::new().max_concurrent_fallbacks(3);
    written.apply_to("trouble.limit").unwrap();
    ask([1], |id| get(&backend, id)).await;
    assert_limit(3);
}

#[tokio::test(start_paused = true)]
async fn the_halves_of_a_failed_batch_are_counted() {
    #[request_collapser(
        batch = "many",
        positional,
        context(sent),
        scope = global,
        max_concurrent_fallbacks = 1,
        name = "trouble.halved"
    )]
    async fn get(sent: &Backend, id: u32) -> Answer {
        sleep(20 * LATENCY).await;
        sent.one(id).await
    }

    async fn many(sent: &Backend, ids: &[u32]) -> Result<Vec<u32>, String> {
        let rows = sent.many(ids).await?;
        match ids.contains(&11) {
            true => Err("a bad key".to_owned()),
            false => Ok(rows.into_iter().map(|(_, value)| value).collect()),
        }
    }

    let (backend, recorder) = (Backend::new(), DebuggingRecorder::new());
    let _local = set_default_local_recorder(&recorder);
    ask(0..17, |id| get(&backend, id)).await;

    // One caller has the slot. The others' 16 keys are cut to 8, to 4 and to 2.
    assert_eq!(backend.batch_sizes(), [17, 8, 8, 4, 4, 2, 2]);
    let stats = stats("trouble.halved");
    assert_eq!(
        (stats.calls, stats.batches, stats.failed_batches),
        (17, 1, 1)
    );
    assert_eq!((stats.resent_batches, stats.split_batches), (6, 3));
    assert_eq!(stats.fallbacks.error, backend.bodies().len() as u64);
    let line = stats.to_string();
    assert!(
        line.ends_with("fallback limit 1, re-sent 6, split 3"),
        "{line}"
    );
    let counters = [
        ("resent_batches_total counter", 6),
        ("split_batches_total counter", 3),
    ];
    assert_series(&recorder, "trouble.halved", &counters);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_hangs_and_is_sent_again_is_counted() {
    collapsed!(get, name = "trouble.hung", max_concurrent_fallbacks = 1);
    let backend = Backend::with(Fault::Hang);
    tokio::join!(ask(0..400, |id| get(&backend, id)), async {
        sleep(LATENCY).await;
        backend.set_fault(None);
    });

    assert_eq!(backend.batches().len(), 2);
    let stats = stats("trouble.hung");
    assert_eq!(
        (stats.batches, stats.resent_batches, stats.split_batches),
        (1, 1, 0)
    );
    assert_eq!(stats.fallbacks.timeout, backend.bodies().len() as u64);
}

#[tokio::test(start_paused = true)]
async fn a_suspension_shows_while_it_lasts_and_each_change_is_logged_once() {
    const NAME: &str = "trouble.suspended";
    collapsed!(get, name = NAME);
    let (backend, recorder) = (Backend::with(Fault::Error), DebuggingRecorder::new());
    let _local = set_default_local_recorder(&recorder);
    let levels =
        |subject| Vec::from_iter(lines_about(subject).iter().map(|it| *it.metadata.level()));

    keep_calling(20, |id| get(&backend, id)).await;
    let during = stats(NAME);
    assert_eq!(during.suspended_scopes, 1);
    assert!(during.to_string().ends_with("suspended scopes 1"));
    assert!(
        during.fallbacks.suspended > during.calls * 3 / 4,
        "{during}"
    );
    assert_eq!(during.fallbacks.total(), backend.bodies().len() as u64);
    assert_eq!(during.batches, backend.batches().len() as u64);
    let skipped_batching = during.fallbacks.suspended as i64;
    let series = [
        ("suspended_scopes gauge", 1),
        ("fallbacks_total{cause=suspended} counter", skipped_batching),
    ];
    assert_series(&recorder, NAME, &series);
    assert_eq!(levels("batching"), [Level::WARN]);
    assert_eq!(lines_about("batching suspended")[0].fields["name"], NAME);

    backend.set_fault(None);
    keep_calling(10, |id| get(&backend, id)).await;
    assert_eq!(stats(NAME).suspended_scopes, 0);
    assert_series(&recorder, NAME, &[("suspended_scopes gauge", -1)]);
    assert_eq!(levels("batching"), [Level::WARN, Level::INFO]);
    assert_eq!(levels("batching resumed"), [Level::INFO]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_always_fails_logs_ten_lines_in_ten_seconds_and_counts_the_rest() {
    // Under `on_error` batching is never suspended, so every batch is sent.
    collapsed!(
        get,
        name = "trouble.flood",
        on_error = |error| error.clone()
    );
    let backend = Backend::with(Fault::Error);
    keep_calling(25, |id| get(&backend, id)).await;
    assert_eq!(lines_about("batch failed").len(), 30);

    // The next line tells of those that were left out before it.
    sleep(Duration::from_secs(10)).await;
    assert!(get(&backend, 1).await.is_err());
    let lines = lines_about("batch failed");
    let skipped = lines.iter().filter_map(|line| line.fields.get("skipped"));
    let skipped: usize = skipped.map(|count| count.parse::<usize>().unwrap()).sum();
    let failures = backend.batches().len();
    assert!(failures > 2000, "{failures}");
    assert_eq!(lines.len() + skipped, failures);
    assert_eq!(stats("trouble.flood").failed_batches, failures as u64);
}
