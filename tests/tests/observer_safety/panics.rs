//! Whichever call into a subscriber or recorder panics, callers get what they would have got, and
//! at the same time.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use collapse_runtime::{Flusher, request_scope};
use collapse_tests::backend::*;
use futures::future::join_all;
use tokio::time::sleep;

use crate::observed_by;
use crate::saboteur::{Plan, REQUEST, Saboteur};

/// Every scenario must reach these methods, or it would prove little.
const ALWAYS_CALLED: [&str; 9] = [
    "enabled",
    "new_span",
    "enter",
    "exit",
    "try_close",
    "register_counter",
    "register_histogram",
    "count",
    "sample",
];
const LINKING: &[&str] = &[
    "current_span",
    "clone_span",
    "record_follows_from",
    "record",
];
const GAUGING: &[&str] = &["register_gauge", "move_gauge"];
const LOGGING: &[&str] = &["event_enabled", "event"];

/// Plays `scenario` with a panic in every call, in every call of each method, and in each call
/// alone. Returns its outcome, which must always be the same.
fn sabotage<T: Debug + PartialEq>(also_called: &[&str], scenario: impl AsyncFn() -> T) -> T {
    let saboteur = Saboteur::default();
    let play = |plan| {
        let outcome = observed_by(saboteur.clone(), async {
            let _recorder = metrics::set_default_local_recorder(&saboteur);
            LazyLock::force(&REQUEST);
            saboteur.follow(plan);
            within_an_hour(scenario()).await
        });
        (outcome, saboteur.follow(Plan::None))
    };
    // First, since only a first run registers callsites and announces series.
    let (outcome, first_calls) = play(Plan::All);
    let (undisturbed, calls) = play(Plan::None);
    assert_eq!(outcome, undisturbed, "when every call panics");

    let methods = BTreeSet::from_iter(first_calls.iter().chain(&calls).copied());
    for method in ALWAYS_CALLED.iter().chain(also_called) {
        assert!(methods.contains(method), "`{method}` was never called");
    }
    for method in methods {
        assert_eq!(
            play(Plan::AllOf(method)).0,
            outcome,
            "when `{method}` panics"
        );
    }
    for (nth, method) in calls.iter().enumerate() {
        assert_eq!(
            play(Plan::Nth(nth)).0,
            outcome,
            "when call {nth}, `{method}`, panics"
        );
    }
    outcome
}

/// Three callers share the first batch, and a fourth shows that the function goes on.
async fn read(function: impl Function, first_batch: Act) -> Vec<Reply> {
    let backend = Backend::new(&[first_batch, Succeed(10)], &[Succeed(1)]);
    let replies = backend
        .run(function, &[(0, 1), (0, 2), (0, 2), (5000, 3)])
        .await;
    backend.assert_nothing_left();
    replies
}

#[test]
fn a_healthy_batch_answers_every_caller() {
    collapsed!(get);
    let replies = sabotage(LINKING, async || read(get, Succeed(10)).await);
    assert_eq!(replies, [Batch(10), Batch(10), Batch(10), Batch(5010)]);
}

#[test]
fn a_batch_that_fails_sends_every_caller_to_the_body() {
    collapsed!(get);
    let replies = sabotage(LOGGING, async || read(get, Fail(10)).await);
    assert_eq!(replies, [Body(11), Body(11), Shared(11), Batch(5010)]);
}

#[test]
fn a_batch_that_panics_sends_every_caller_to_the_body() {
    collapsed!(get);
    let replies = sabotage(LOGGING, async || read(get, Panic(10)).await);
    assert_eq!(replies, [Body(11), Body(11), Shared(11), Batch(5010)]);
}

#[test]
fn a_late_batch_sends_every_caller_to_the_body() {
    collapsed!(get);
    let replies = sabotage(LOGGING, async || read(get, Hang).await);
    assert_eq!(replies, [Body(501), Body(501), Shared(501), Batch(5010)]);
}

#[test]
fn callers_that_outnumber_the_fallback_slots_are_all_answered() {
    collapsed!(get, max_concurrent_fallbacks = 1);
    let is_answer = |reply: &Reply| matches!(reply, Batch(_) | Body(_));
    let replies = sabotage(LOGGING, async || {
        let mut replies = Vec::new();
        for batch in [Fail(10), Succeed(600), Hang] {
            let backend = Backend::new(&[batch, Succeed(10)], &[Succeed(400)]);
            replies.extend(
                backend
                    .run(get, &[1, 2, 3, 4, 5, 6].map(|id| (0, id)))
                    .await,
            );
        }
        replies
    });
    assert!(replies.iter().all(is_answer), "{replies:?}");
}

#[test]
fn batches_that_queue_for_a_slot_all_leave() {
    collapsed!(get, max_batch_size = 1, max_concurrent_batches = 1);
    let replies = sabotage(GAUGING, async || Backend::healthy().join(get, 1..=4).await);
    assert_eq!(replies, [10, 20, 30, 40].map(Batch));
}

#[test]
fn a_batch_whose_runner_leaves_is_taken_over() {
    collapsed!(get);
    let reply = sabotage(LINKING, async || {
        let backend = Backend::healthy();
        let (runner, other) = (backend.spawn(get, 0, 1), backend.spawn(get, 0, 2));
        sleep(ms(5)).await;
        runner.abort();
        let ended = runner.await;
        assert!(ended.is_err_and(|error| error.is_cancelled()));
        other.await.unwrap()
    });
    assert_eq!(reply, Batch(15));
}

#[test]
fn the_request_cache_answers() {
    collapsed!(get, scope = global, request_cache);
    let replies = sabotage(LINKING, async || {
        let backend = Backend::healthy();
        request_scope(async { [backend.call(get, 1).await, backend.call(get, 1).await] }).await
    });
    assert_eq!(replies, [Batch(10), Stale(10)]);
}

/// Submits two items for each of four batches: one that succeeds, one that succeeds when it is
/// retried, one that fails for good, and one that panics. Then one more item, and shuts down.
/// Returns whether each succeeded, and those given to `on_failure`.
async fn write() -> (Vec<bool>, Vec<u32>) {
    let acts = [
        Succeed(1),
        Fail(1),
        Succeed(1),
        Fail(1),
        Fail(1),
        Panic(1),
        Succeed(1),
    ];
    let (script, failed) = (
        Arc::new(Script::new(acts.into())),
        Arc::new(Mutex::new(Vec::new())),
    );
    let given_up = Arc::clone(&failed);
    let flusher = Flusher::<u32, (), &str>::builder()
        .max_batch_size(2)
        .retries(1, ms(5))
        .on_failure(|items, _| async move { given_up.lock().unwrap().extend(items) })
        .build(|batch| async move { script.begin(batch.to_vec()).perform((), "down").await })
        .unwrap();
    let results = join_all((0..9).map(|item| flusher.submit(item))).await;
    // It reports the batches that failed.
    let _ = flusher.shutdown().await;
    assert!(flusher.try_push(9).is_err());
    let stats = flusher.stats();
    assert_eq!((stats.handled, stats.failed, stats.abandoned), (5, 4, 0));
    let failed = failed.lock().unwrap().clone();
    (results.iter().map(Result::is_ok).collect(), failed)
}

fn assert_written((succeeded, failed): (Vec<bool>, Vec<u32>)) {
    assert_eq!(
        succeeded,
        Vec::from_iter((0..9).map(|item| !(4..8).contains(&item)))
    );
    assert_eq!(failed, [4, 5, 6, 7]);
}

#[test]
fn a_flusher_answers_every_caller_and_its_lane_goes_on() {
    assert_written(sabotage(&[LOGGING, GAUGING].concat(), write));
}

#[test]
fn a_flusher_that_is_shut_down_in_a_hurry_hands_back_its_items() {
    let counts = sabotage(&[], async || {
        let script = Arc::new(Script::new(vec![Succeed(1), Hang]));
        let flusher = Flusher::<u32, (), &str>::builder()
            .max_batch_size(1)
            .build(|batch| async move { script.begin(batch.to_vec()).perform((), "down").await })
            .unwrap();
        for item in 0..4 {
            flusher.push(item).await.unwrap();
        }
        assert!(flusher.shutdown_timeout(ms(100)).await.is_err());
        let stats = flusher.stats();
        (stats.handled, stats.in_flight + stats.abandoned)
    });
    assert_eq!(counts, (1, 3));
}

/// As `println!` does when its pipe has closed.
struct ClosedPipe;

impl io::Write for ClosedPipe {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        std::panic::resume_unwind(Box::new("failed printing to stdout"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_log_writer_that_panics_stops_nothing() {
    collapsed!(get);
    let subscriber = tracing_subscriber::fmt()
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::FULL)
        .with_writer(|| ClosedPipe)
        .finish();
    observed_by(subscriber, async {
        let replies = read(get, Fail(10)).await;
        assert_eq!(replies, [Body(11), Body(11), Shared(11), Batch(5010)]);
        assert_written(within_an_hour(write()).await);
    });
}
