//! Promise 5: a runner that is only late is not replaced, or overload would double the queries.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::thread;

use collapse_runtime::request_collapser;
use tokio::runtime::Builder;
use tokio::time::advance;

use crate::backend::*;

fn work() {
    work_for(ms(1));
}

#[tokio::test(start_paused = true)]
async fn a_busy_runtime_that_polls_the_runner_late_does_not_restart_the_batch() {
    let backend = Backend::healthy();
    let tasks = [1, 2].map(|id| backend.spawn(get, 0, id));
    backend.until(5).await;
    for _ in 0..400 {
        tokio::spawn(async { work() });
    }
    assert_eq!(replies(tasks).await, [Batch(405); 2]);
    assert_eq!(backend.batches().len(), 1);
}

/// When batches start if the runner is woken into the global queue, which a busy worker neglects.
fn starts_with_a_backlog_for(millis: u64) -> Vec<u64> {
    let mut runtime = Builder::new_current_thread();
    runtime.global_queue_interval(u32::MAX).event_interval(1);
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let backend = Backend::with_pool(0, &[Succeed(0)], &[]);
        let tasks = [1, 2].map(|id| backend.spawn(get, 0, id));
        backend.until(1).await;
        thread::scope(|threads| drop(threads.spawn(|| backend.pool.add_permits(2))));
        let mut left = 0..millis;
        tokio::spawn(poll_fn(move |cx| {
            work();
            cx.waker().wake_by_ref();
            left.next().map_or(Poll::Ready(()), |_| Poll::Pending)
        }));
        assert!(matches!(replies(tasks).await[..], [Batch(_), Batch(_)]));
        backend.batches().into_iter().map(|(at, _)| at).collect()
    })
}

#[test]
fn a_runner_in_the_global_queue_is_excused_for_half_of_max_wait() {
    assert_eq!(starts_with_a_backlog_for(200), [0]);
    let starts = starts_with_a_backlog_for(400);
    assert!(matches!(starts[..], [0, 250..300]), "{starts:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_runner_that_is_busy_inside_the_batch_function_is_not_replaced() {
    #[request_collapser(
        batch = "blocking",
        context(backend),
        max_batch_size = 2,
        window_ms = 60_000,
        max_wait_ms = 120_000
    )]
    async fn busy(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    async fn blocking(backend: Arc<Backend>, keys: &[Key]) -> Result<Vec<(Key, Row)>, Error> {
        let rows = backend.batch(keys).await;
        poll_fn(|cx| Poll::Ready(cx.waker().clone())).await.wake();
        // A paused clock cannot run timers while a poll lasts.
        thread::sleep(ms(150));
        rows
    }
    let backend = Backend::new(&[Succeed(0)], &[]);
    let other = tokio::spawn(stalled_after(1, backend.call(busy, 1)).await);
    assert!(matches!(backend.call(busy, 2).await, Batch(_)));
    assert!(matches!(other.await, Ok(Batch(_))));
    assert_eq!(backend.batches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn callers_that_keep_coming_hold_a_batch_open_for_a_millisecond_at_most() {
    let backend = Backend::healthy();
    let mut calls = vec![stalled_after(1, backend.call(get, 1)).await];
    for _ in 0..2 {
        assert_eq!(backend.batches(), []);
        calls.push(stalled_after(1, backend.call(get, 1)).await);
        advance(ms(1) / 2).await;
        assert!(futures::poll!(&mut calls[0]).is_pending());
    }
    assert_eq!(backend.batches(), [(1, vec![1])]);
}
