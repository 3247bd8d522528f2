//! Promise 7: any tokio runtime with timers, and none at all.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::thread;

use collapse_runtime::request_collapser;
use futures::executor::block_on;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, spawn_blocking, spawn_local};

use crate::backend::*;

collapsed!(windowed, window_ms = 100, max_concurrent_batches = 1);

fn paused() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

/// A backend whose times are those of `runtime`.
fn backend_on(runtime: &Runtime, batches: &[Act], bodies: &[Act]) -> Arc<Backend> {
    let _entered = runtime.enter();
    Backend::new(batches, bodies)
}

#[test]
fn outside_tokio_the_body_runs() {
    let backend = Backend::new(&[], &[Succeed(0)]);
    assert!(matches!(block_on(backend.call(get, 1)), Body(_)));
    assert_eq!(backend.batches(), []);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_and_blocking_threads_of_one_runtime_share_a_batch() {
    collapsed!(
        hundreds,
        max_batch_size = 100,
        window_ms = 60_000,
        max_wait_ms = 120_000
    );
    let backend = Backend::new(&[Succeed(0)], &[]);
    let tasks = (0..100).map(|id| match backend.call(hundreds, id) {
        call if id < 4 => spawn_blocking(|| block_on(call)),
        call => tokio::spawn(call),
    });
    assert!(
        replies(tasks)
            .await
            .iter()
            .all(|reply| matches!(reply, Batch(_)))
    );
    assert_eq!(backend.batches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn futures_that_are_not_send_batch_and_take_over_on_a_local_set() {
    #[derive(Default)]
    struct Local(RefCell<Vec<Vec<u32>>>);

    impl Local {
        #[request_collapser(batch = "double_all")]
        async fn double(&self, n: u32) -> u32 {
            n
        }

        async fn double_all(&self, ns: &[u32]) -> Vec<(u32, u32)> {
            self.0.borrow_mut().push(ns.to_vec());
            tokio::time::sleep(ms(10)).await;
            ns.iter().map(|n| (*n, n * 2)).collect()
        }
    }
    let local = Rc::new(Local::default());
    let test = async {
        let [runner, rest @ ..] = [1, 2, 3].map(|n| {
            let local = Rc::clone(&local);
            spawn_local(async move { local.double(n).await })
        });
        tokio::time::sleep(ms(5)).await;
        runner.abort();
        assert_eq!(replies(rest).await, [4, 6]);
    };
    LocalSet::new().run_until(test).await;
    assert_eq!(*local.0.borrow(), [vec![1, 2, 3], vec![2, 3]]);
}

#[test]
fn runtimes_that_run_at_once_share_no_batch() {
    let backend = Backend::healthy();
    let both_joined = Barrier::new(2);
    let call = |id| {
        paused().block_on(async {
            let call = stalled_after(1, backend.call(windowed, id)).await;
            both_joined.wait();
            assert!(matches!(within_an_hour(call).await, Batch(_)));
        });
    };
    thread::scope(|threads| {
        threads.spawn(|| call(1));
        threads.spawn(|| call(2));
    });
    assert_eq!(backend.batches().len(), 2);
}

#[test]
fn an_idle_runtime_holds_no_slot_of_another() {
    let (idle, other) = (paused(), paused());
    let hung = backend_on(&idle, &[Hang], &[]);
    idle.block_on(async {
        hung.spawn(windowed, 0, 1);
        hung.until(150).await;
    });
    let backend = backend_on(&other, &[Succeed(10)], &[]);
    assert_eq!(other.block_on(backend.join(windowed, [1])), [Batch(110)]);
}

#[test]
fn a_runtime_that_ends_mid_window_leaves_nothing_for_the_next() {
    let (first, next) = (paused(), paused());
    let backend = backend_on(&next, &[Succeed(10)], &[]);
    first.block_on(async {
        tokio::spawn(backend.call(windowed, 1));
        tokio::time::sleep(ms(50)).await;
    });
    drop(first);
    backend.assert_nothing_left();
    assert_eq!(
        next.block_on(backend.join(windowed, [1, 2])),
        [Batch(110); 2]
    );
    assert_eq!(backend.batches(), [(100, vec![1, 2])]);
}

/// Calls that are about to start a batch, running one, in a window, running the body, following
/// another's run of it, and queued for a slot. Their runtime has done nothing since.
fn calls_at_every_stage(runtime: &Runtime) -> Vec<(Arc<Backend>, Call)> {
    collapsed!(one_body, max_concurrent_fallbacks = 1);
    runtime.block_on(async {
        let mut calls = Vec::new();
        for (act, polls) in [(Succeed(0), 1), (Hang, 2)] {
            let backend = Backend::new(&[act], &[Succeed(0)]);
            calls.push((
                backend.clone(),
                stalled_after(polls, backend.call(get, 1)).await,
            ));
        }
        let backend = Backend::new(&[Succeed(0)], &[Succeed(0)]);
        calls.push((
            backend.clone(),
            stalled_after(1, backend.call(windowed, 1)).await,
        ));

        // The body waits for a connection, which needs no runtime.
        let backend = Backend::with_pool(1, &[Fail(0)], &[Succeed(0)]);
        let mut joined = Vec::new();
        for id in [1, 1, 2] {
            joined.push(stalled_after(1, backend.call(one_body, id)).await);
        }
        let starter = stalled_after(1, backend.call(one_body, 3)).await;
        let mut starter = stalled_after(1, starter).await;
        let _ = futures::poll!(&mut starter);
        let _connection = backend.pool.acquire().await;
        for call in joined {
            calls.push((backend.clone(), stalled_after(1, call).await));
        }
        calls
    })
}

#[test]
fn a_call_that_outlives_its_runtime_is_answered_on_another() {
    let calls = calls_at_every_stage(&paused());
    let next = paused();
    for (_, call) in calls {
        let reply = next.block_on(within_an_hour(call));
        assert!(matches!(reply, Batch(_) | Body(_) | Shared(_)), "{reply:?}");
    }
}

#[test]
fn a_call_that_outlives_its_runtime_is_answered_outside_tokio() {
    // In reverse, each is polled while those that it waits for are still pending.
    let calls = calls_at_every_stage(&paused()).into_iter().rev();
    for reply in block_on(futures::future::join_all(calls.map(|(_, call)| call))) {
        assert!(matches!(reply, Batch(_) | Body(_) | Shared(_)), "{reply:?}");
    }
}

#[test]
fn a_call_may_be_dropped_outside_its_runtime_before_or_after_that_ends() {
    for ends_first in [false, true] {
        let runtime = paused();
        let (backends, calls): (Vec<_>, Vec<_>) =
            calls_at_every_stage(&runtime).into_iter().unzip();
        let _alive = (!ends_first).then_some(runtime);
        thread::spawn(|| drop(calls)).join().unwrap();
        backends
            .iter()
            .for_each(|backend| backend.assert_nothing_left());
    }
}

#[test]
fn a_runner_dropped_on_a_foreign_thread_or_runtime_hands_over() {
    for on_a_runtime in [false, true] {
        paused().block_on(async {
            let backend = Backend::healthy();
            let runner = stalled_after(1, backend.call(get, 1)).await;
            let other = tokio::spawn(stalled_after(1, backend.call(get, 2)).await);
            let runner = stalled_after(2, runner).await;
            backend.until(4).await;
            let foreign = thread::spawn(move || match on_a_runtime {
                true => paused().block_on(async { drop(runner) }),
                false => drop(runner),
            });
            foreign.join().unwrap();
            assert_eq!(replies([other]).await, [Batch(14)]);
        });
    }
}

#[test]
fn a_call_that_outlives_its_runtime_waits_for_no_slot_there() {
    let runtime = paused();
    let mut calls = calls_at_every_stage(&runtime);
    drop(runtime);
    // The caller that holds the only slot is never polled, and no timer is left to end its lease.
    let (backend, queued) = calls.pop().unwrap();
    backend.pool.add_permits(1);
    assert!(matches!(paused().block_on(within_an_hour(queued)), Body(_)));
}
