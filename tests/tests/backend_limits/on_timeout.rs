//! `on_timeout`: a late batch gives an error, and nothing is paid for twice.

use collapse_tests::backend::Act::{Fail, Panic, Succeed};
use futures::poll;
use tokio::time::{Instant, sleep};

use crate::api::{Api, answers, measuring, ms};

#[tokio::test(start_paused = true)]
async fn each_caller_gets_its_own_error_at_the_deadline() {
    measuring!(
        inline(text),
        max_wait_ms = 100,
        on_timeout = || format!("{text} is late")
    );
    measuring!(
        spawned(text),
        max_wait_ms = 100,
        on_timeout = || format!("{text} is late"),
        spawn
    );
    let (api, start) = (Api::new(Succeed(1000)), Instant::now());
    let late = ["a is late", "b is late", "a is late"].map(|error| Err(error.to_owned()));
    assert_eq!(answers(api.clients("a b a", inline)).await, late);
    assert_eq!(answers(api.clients("a b a", spawned)).await, late);
    assert_eq!(start.elapsed(), ms(200));

    sleep(ms(60_000)).await;
    assert_eq!(api.batches.take(), ["a b"; 2]);
    assert!(api.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn calls_that_queue_too_long_are_shed_without_being_sent() {
    measuring!(
        len(text),
        max_wait_ms = 100,
        max_batch_size = 1,
        max_concurrent_batches = 1,
        on_timeout = || "busy".to_owned(),
        spawn
    );
    let api = Api::new(Succeed(40));
    let found = answers(api.clients("a b c d e", len)).await;
    assert_eq!(found[..2], [Ok(1), Ok(1)]);
    assert!(
        found[2..]
            .iter()
            .all(|answer| *answer == Err("busy".to_owned()))
    );

    sleep(ms(60_000)).await;
    assert_eq!(api.batches.take(), ["a", "b", "c"]);
    assert_eq!(answers(api.clients("f", len)).await, [Ok(1)]);
    assert!(api.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_keeps_losing_its_runner_gives_the_error() {
    measuring!(len(text), on_timeout = || "lost".to_owned());
    let api = Api::new(Succeed(10));
    let mut calls =
        Vec::from(["a", "b", "c", "d"].map(|text| Box::pin(len(api.clone(), text.into()))));
    for call in &mut calls {
        assert!(poll!(call).is_pending());
    }
    for mut runner in calls.drain(..3) {
        assert!(poll!(&mut runner).is_pending());
        assert!(poll!(&mut runner).is_pending());
    }
    assert_eq!(calls.remove(0).await, Err("lost".to_owned()));
    assert_eq!(api.batches.take(), ["a b c d", "b c d", "c d"]);
    assert!(api.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn errors_and_panics_still_fall_back() {
    measuring!(len(text), on_timeout = || "late".to_owned());
    for fault in [Fail(10), Panic(10)] {
        let api = Api::new(fault);
        assert_eq!(answers(api.clients("a", len)).await, [Ok(1)]);
        assert_eq!(api.batches.take(), ["a"]);
        assert_eq!(api.bodies.take(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_body_runs_however_long_batches_keep_timing_out() {
    measuring!(
        len(text),
        max_wait_ms = 100,
        on_timeout = || "late".to_owned()
    );
    let (slow, quick) = (Api::new(Succeed(1000)), Api::new(Succeed(10)));
    for _ in 0..100 {
        assert_eq!(
            answers(slow.clients("a", len)).await,
            [Err("late".to_owned())]
        );
    }
    assert_eq!(slow.batches.take().len(), 100);
    assert_eq!(answers(quick.clients("a bb", len)).await, [Ok(1), Ok(2)]);
    assert!(slow.bodies.take().is_empty() && quick.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_slot_or_for_another_callers_body_ends_at_the_deadline() {
    use collapse_tests::backend::*;

    collapsed!(
        one_body,
        max_concurrent_fallbacks = 1,
        on_timeout = || Error(Some(0))
    );
    let backend = Backend::new(&[Fail(200)], &[Succeed(400)]);
    let call = |id| one_body(backend.clone(), backend.key(id));
    let timed = async |id| (call(id).await.is_ok(), backend.now());
    let ends = tokio::join!(timed(1), timed(1), timed(2));
    assert_eq!(ends, ((true, 600), (false, 500), (false, 500)));
    assert_eq!(backend.bodies(), [200]);
}

#[tokio::test]
async fn a_blocked_runtime_gives_the_error_and_runs_no_body() {
    use collapse_tests::backend::*;

    collapsed!(strict, on_timeout = || Error(None));
    let backend = Backend::new(&[Hang], &[]);
    let answer = futures::executor::block_on(strict(backend.clone(), backend.key(1)));
    assert!(answer.is_err());
    assert_eq!((backend.batches().len(), backend.bodies().len()), (1, 0));
}
