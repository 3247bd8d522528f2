//! Once a batch has a few dozen calls, the rest come in by another way, which must make no difference.

use std::hash::{Hash, Hasher};
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::thread;

use collapse_runtime::{request_collapser, stats};
use futures::FutureExt;
use futures::future::join_all;
use tokio::runtime::Handle;

use crate::backend::*;

collapsed!(windowed, window_ms = 20);

/// Calls that have joined, and are not polled again.
async fn joined(
    backend: &Arc<Backend>,
    function: impl Function,
    ids: impl IntoIterator<Item = u32>,
) -> Vec<Call> {
    let mut calls = Vec::new();
    for id in ids {
        calls.push(stalled_after(1, backend.call(function, id)).await);
    }
    calls
}

#[tokio::test(start_paused = true)]
async fn equal_keys_merge_and_a_batch_leaves_with_the_key_that_fills_it() {
    collapsed!(hundreds, window_ms = 20, max_batch_size = 100);
    for repeats in [1, 2, 7] {
        let backend = Backend::healthy();
        let calls = Vec::from_iter((0..250 * repeats).map(|call| (0, call / repeats)));
        let replies = backend.run(hundreds, &calls).await;
        // The other callers of a batch's last key come too late for it.
        let overlap = u32::from(repeats > 1);
        let (second, third) = (100 - overlap, 200 - 2 * overlap);
        let expected = [(0, 0..100), (0, second..second + 100), (20, third..250)];
        assert_eq!(
            backend.batches(),
            expected.map(|(at, ids)| (at, Vec::from_iter(ids)))
        );
        assert!(replies.iter().all(|it| matches!(it, Batch(10 | 30))));
        backend.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn calls_from_many_threads_merge_and_keep_their_order() {
    const THREADS: usize = 6;
    let backend = Backend::healthy();
    let (runtime, calls) = (Handle::current(), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for thread in 0..THREADS {
            let (runtime, calls, backend) = (&runtime, &calls, &backend);
            scope.spawn(move || {
                let _entered = runtime.enter();
                loop {
                    let mut calls = calls.lock().unwrap();
                    match calls.len() {
                        600 => return,
                        turn if turn % THREADS == thread => {
                            let mut call = backend.call(windowed, turn as u32 % 250);
                            assert!((&mut call).now_or_never().is_none());
                            calls.push(call);
                        }
                        _ => {
                            drop(calls);
                            thread::yield_now();
                        }
                    }
                }
            });
        }
    });
    let tasks = calls.into_inner().unwrap().into_iter().map(tokio::spawn);
    assert_eq!(replies(tasks).await, [Batch(30); 600]);
    assert_eq!(backend.batches(), [(20, Vec::from_iter(0..250))]);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn the_key_of_a_dropped_caller_is_not_sent() {
    collapsed!(counted, window_ms = 20, name = "large");
    let depth = || stats::function("large").unwrap().queue_depth;
    let backend = Backend::healthy();
    let mut calls = joined(&backend, counted, 0..100).await;
    assert_eq!(depth(), 100);
    drop(calls.remove(90));
    calls.extend(joined(&backend, counted, 100..200).await);
    assert_eq!(depth(), 199);
    calls.drain(..150);
    assert_eq!(
        replies(calls.into_iter().map(tokio::spawn)).await,
        [Batch(30); 49]
    );
    assert_eq!(backend.batches(), [(20, Vec::from_iter(151..200))]);
    assert_eq!(depth(), 0);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_or_kept_if_all_callers_are_dropped() {
    let backend = Backend::healthy();
    drop(
        joined(&backend, windowed, 0..100)
            .await
            .into_iter()
            .rev()
            .collect::<Vec<_>>(),
    );
    backend.assert_nothing_left();
    backend.until(1000).await;
    assert_eq!(backend.batches(), []);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_has_moved_to_another_task_runs_the_batch_if_all_others_stall() {
    let backend = Backend::healthy();
    let mut stalled = joined(&backend, windowed, 0..100).await;
    let moved = tokio::spawn(stalled.remove(90));
    assert_eq!(replies([moved]).await, [Batch(32)]);
    assert_eq!(backend.batches(), [(22, Vec::from_iter(0..100))]);
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_the_callers_of_a_key_share_a_run_of_the_body() {
    collapsed!(roomy, max_concurrent_fallbacks = 100);
    let backend = Backend::new(&[Fail(10)], &[Succeed(1)]);
    let replies = backend.join(roomy, (0..100).chain(0..100)).await;
    let count = |reply| replies.iter().filter(|it| **it == reply).count();
    assert_eq!((count(Body(11)), count(Shared(11))), (100, 100));
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_key_with_a_weight_is_counted_among_keys_with_none() {
    #[request_collapser(
        batch = "Backend::batch",
        context(backend),
        weight = usize::from(key.id % 60 == 59) * 2,
        max_batch_weight = 3,
        window_ms = 20
    )]
    async fn weighed(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    let backend = Backend::healthy();
    backend.join(weighed, 0..150).await;
    let sent = Vec::from_iter(backend.batches().into_iter().map(|(_, ids)| ids));
    assert_eq!(sent, [0..119, 119..150].map(Vec::from_iter));
    assert_eq!(backend.bodies(), []);
}

/// Equal by `id`. Each caller's key may have a `flaw` of its own.
struct Flawed {
    id: u32,
    flaw: Flaw,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    PanicsInEq,
    /// The copy that goes to the batch does, and not the one that is kept for the body.
    CopyPanicsInDrop,
    PanicsInDrop,
}

impl Clone for Flawed {
    fn clone(&self) -> Self {
        let flaw = match self.flaw {
            Flaw::CopyPanicsInDrop => Flaw::PanicsInDrop,
            other => other,
        };
        Self { id: self.id, flaw }
    }
}

impl Hash for Flawed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl PartialEq for Flawed {
    fn eq(&self, other: &Self) -> bool {
        if self.flaw == Flaw::PanicsInEq {
            resume_unwind(Box::new("a bug in `Eq`"));
        }
        self.id == other.id
    }
}

impl Eq for Flawed {}

impl Drop for Flawed {
    fn drop(&mut self) {
        if self.flaw == Flaw::PanicsInDrop {
            resume_unwind(Box::new("a bug in `Drop`"));
        }
    }
}

#[request_collapser(batch = "echo_all", positional)]
async fn echo(key: Flawed) -> (u32, &'static str) {
    (key.id, "body")
}

async fn echo_all(keys: &[Flawed]) -> Vec<(u32, &'static str)> {
    keys.iter().map(|key| (key.id, "batch")).collect()
}

/// Who answered each of 100 sound callers, then one with the `flaw` and a repeated key, then one more.
async fn answers_around(flaw: Flaw) -> Vec<Option<(u32, &'static str)>> {
    let sound = |id| (id, Flaw::None);
    let keys = (0..100).map(sound).chain([(7, flaw), sound(100)]);
    let tasks = keys.map(|(id, flaw)| tokio::spawn(echo(Flawed { id, flaw })));
    let ended = within_an_hour(join_all(tasks)).await;
    ended.into_iter().map(Result::ok).collect()
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_one_callers_key_unwinds_no_other_callers_task() {
    for (flaw, own) in [
        (Flaw::PanicsInEq, Some((7, "body"))),
        (Flaw::CopyPanicsInDrop, Some((7, "batch"))),
    ] {
        let mut answers = answers_around(flaw).await;
        assert_eq!(answers.remove(100), own);
        assert_eq!(
            answers,
            Vec::from_iter((0..=100).map(|id| Some((id, "batch"))))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn many_flawed_keys_strand_nobody_and_abort_nothing() {
    for flaw in [Flaw::PanicsInEq, Flaw::CopyPanicsInDrop] {
        // So many that one of them finds no room, and is compared in its own task after a merge.
        let keys = (0..1200).map(|call| match call {
            ..100 => Flawed {
                id: call,
                flaw: Flaw::None,
            },
            _ => Flawed { id: 7, flaw },
        });
        let ended = within_an_hour(join_all(keys.map(|key| tokio::spawn(echo(key))))).await;
        assert!(ended[..100].iter().all(|it| matches!(it, Ok((_, "batch")))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_without_a_row_runs_the_body() {
    #[request_collapser(batch = "even_ones")]
    async fn source(id: u32) -> (u32, &'static str) {
        (id, "body")
    }
    async fn even_ones(ids: &[u32]) -> Vec<(u32, (u32, &'static str))> {
        let even = ids.iter().filter(|id| *id % 2 == 0);
        even.map(|id| (*id, (*id, "batch"))).collect()
    }
    let expected = (0..100).map(|id| (id, ["batch", "body"][id as usize % 2]));
    let answers = within_an_hour(join_all((0..100).map(source))).await;
    assert_eq!(answers, Vec::from_iter(expected));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_could_not_be_compared_does_not_get_the_error_of_a_batch_without_it() {
    #[request_collapser(batch = "refuse", positional, on_error = |error| *error)]
    async fn refused(key: Flawed) -> Result<u32, u8> {
        Ok(key.id)
    }
    async fn refuse(_: &[Flawed]) -> Result<Vec<u32>, u8> {
        Err(1)
    }
    let keys = (0..100)
        .map(|id| (id, Flaw::None))
        .chain([(7, Flaw::PanicsInEq)]);
    let mut answers = join_all(keys.map(|(id, flaw)| refused(Flawed { id, flaw }))).await;
    assert_eq!(answers.pop(), Some(Ok(7)));
    assert_eq!(answers, [Err(1); 100]);
}
