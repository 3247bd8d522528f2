//! Promise 7: under another crate's `block_on` inside a tokio task, as in a mock or a synchronous
//! adapter, a call returns whenever it would without the attribute.
//!
//! The clock is the real one, since the blocked thread may be the only one that runs tokio's timers.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::Barrier;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::{join, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::runtime::Builder;
use tokio::task::yield_now;

use crate::backend::*;

/// Runs `test` on each kind of runtime, as its main future and as a task, and fails if it hangs.
fn on_every_runtime<Test>(test: fn() -> Test)
where
    Test: Future<Output = ()> + Send + 'static,
{
    for workers in [0, 1, 2] {
        for is_task in [false, true] {
            let place = format!("with {workers} workers, is_task = {is_task}");
            let (ended, end) = mpsc::channel();
            let thread = thread::Builder::new().name(place.clone()).spawn(move || {
                let runtime = match workers {
                    0 => Builder::new_current_thread().enable_time().build(),
                    _ => Builder::new_multi_thread()
                        .worker_threads(workers)
                        .enable_time()
                        .build(),
                };
                let runtime = runtime.unwrap();
                match is_task {
                    true => runtime.block_on(runtime.spawn(test())).unwrap(),
                    false => runtime.block_on(test()),
                }
                ended.send(()).unwrap();
            });
            match end.recv_timeout(Duration::from_secs(60)) {
                Err(RecvTimeoutError::Timeout) => panic!("a caller hangs {place}"),
                _ => thread.unwrap().join().expect(&place),
            }
        }
    }
}

fn is_from_a_batch(reply: &Reply) -> bool {
    matches!(reply, Batch(_))
}

fn is_fresh(reply: &Reply) -> bool {
    matches!(reply, Batch(_) | Body(_))
}

#[test]
fn calls_made_one_after_another_each_run_their_batch() {
    collapsed!(get, min_batch_size = 1);
    on_every_runtime(|| async {
        let backend = Backend::new(&[], &[]);
        for id in 0..100 {
            assert!(is_from_a_batch(&block_on(backend.call(get, id))));
        }
        assert_eq!((backend.batches().len(), backend.bodies().len()), (100, 0));
    });
}

#[test]
fn calls_joined_under_one_block_on_share_a_batch() {
    on_every_runtime(|| async {
        for callers in [3, 100] {
            let backend = Backend::new(&[], &[]);
            let answers = block_on(join_all((0..callers).map(|id| backend.call(get, id))));
            assert!(answers.iter().all(is_from_a_batch), "{answers:?}");
            assert_eq!((backend.batches().len(), backend.bodies().len()), (1, 0));
        }
    });
}

#[test]
fn a_failed_batch_falls_back_even_with_more_callers_than_slots() {
    on_every_runtime(|| async {
        let backend = Backend::new(&[Fail(0)], &[]);
        let answers = block_on(join_all((0..100).map(|id| backend.call(get, id))));
        assert!(answers.iter().all(|reply| matches!(reply, Body(_))));
        assert_eq!(backend.bodies().len(), 100);
    });
}

#[test]
fn a_batch_that_hangs_gives_way_to_the_body_with_no_timer_to_say_so() {
    on_every_runtime(|| async {
        let backend = Backend::new(&[Hang], &[]);
        assert!(matches!(block_on(backend.call(get, 1)), Body(_)));
        assert_eq!((backend.batches().len(), backend.bodies().len()), (1, 1));
    });
}

#[test]
fn a_stuck_call_returns_although_the_first_call_to_suspect_the_block_is_dropped() {
    on_every_runtime(|| async {
        let backends = [(); 2].map(|()| Backend::new(&[Hang], &[]));
        let (mut call, mut polls) = (Box::pin(backends[0].call(get, 1)), 0);
        let dropped_while_it_spins = poll_fn(move |cx| {
            polls += 1;
            match polls {
                ..100 => call.as_mut().poll(cx).map(drop),
                _ => ().into(),
            }
        });
        // Each has a waker of its own, so that neither is polled for the other's sake.
        let first = FuturesUnordered::from_iter([dropped_while_it_spins]).count();
        let second = FuturesUnordered::from_iter([backends[1].call(get, 2)]).collect::<Vec<_>>();
        assert!(matches!(block_on(join(first, second)).1[..], [Body(_)]));
    });
}

/// While a batch is in flight, the next one gathers until a timer fires.
#[test]
fn a_call_returns_while_another_tasks_batch_is_in_flight() {
    on_every_runtime(|| async {
        let backend = Backend::new(&[Succeed(20), Succeed(0)], &[]);
        let other = tokio::spawn(backend.call(get, 1));
        while backend.batches().is_empty() {
            yield_now().await;
        }
        assert!(is_fresh(&block_on(backend.call(get, 2))));
        assert!(is_fresh(&other.await.unwrap()));
    });
}

#[test]
fn a_call_returns_if_the_caller_that_was_to_start_its_batch_needs_the_blocked_thread() {
    on_every_runtime(|| async {
        let backend = Backend::new(&[], &[]);
        let first = stalled_after(1, backend.call(get, 1)).await;
        assert!(is_fresh(&block_on(backend.call(get, 2))));
        assert!(is_fresh(&first.await));
        assert_eq!(backend.batches().len(), 1);
    });
}

#[test]
fn tasks_that_block_and_tasks_that_await_all_get_their_answers() {
    on_every_runtime(|| async {
        let backend = Backend::new(&[], &[]);
        let tasks = (0..12).map(|id| match backend.call(get, id) {
            call if id % 3 == 2 => tokio::spawn(async { block_on(call) }),
            call => tokio::spawn(call),
        });
        let answers = replies(tasks).await;
        assert!(answers.iter().all(is_fresh), "{answers:?}");

        let after = backend.join(get, 0..10).await;
        assert!(after.iter().all(is_from_a_batch), "{after:?}");
        backend.assert_nothing_left();
    });
}

#[test]
fn calls_return_while_every_worker_is_blocked_at_once() {
    on_every_runtime(|| async {
        let workers = tokio::runtime::Handle::current().metrics().num_workers();
        let (backend, all) = (Backend::new(&[], &[]), Arc::new(Barrier::new(workers)));
        let tasks = (0..workers as u32).map(|worker| {
            let calls = Vec::from_iter((0..20).map(|n| backend.call(get, worker * 20 + n)));
            let all = Arc::clone(&all);
            tokio::spawn(async move {
                all.wait();
                Vec::from_iter(calls.into_iter().map(block_on))
            })
        });
        let answers = replies(tasks).await.concat();
        assert!(answers.iter().all(is_fresh), "{answers:?}");
    });
}
