//! Promise 6: free when idle. The `memory` test counts the bytes.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use collapse_runtime::stats;
use futures::FutureExt;
use tokio::runtime::Handle;

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn a_lone_call_waits_for_no_timer() {
    let backend = Backend::new(&[Succeed(0)], &[]);
    for id in 0..3 {
        assert_eq!(backend.join(get, [id]).await, [Batch(0)]);
    }
    assert_eq!(backend.batches().len(), 3);
    backend.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn no_task_serves_the_calls_and_none_is_left_after_a_take_over() {
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let backend = Backend::healthy();
    let runner = stalled_after(1, backend.call(get, 1)).await;
    let other = stalled_after(1, backend.call(get, 2)).await;
    let _runner = stalled_after(2, runner).await;
    assert_eq!(tasks(), 0);
    assert_eq!(within_an_hour(other).await, Batch(40));
    assert_eq!(tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_queue_empties_whether_callers_are_answered_or_leave() {
    collapsed!(counted, name = "counted", window_ms = 20);
    let depth = || stats::function("counted").unwrap().queue_depth;
    let backend = Backend::healthy();
    let [leaver, rest @ ..] = [1, 2, 2].map(|id| backend.spawn(counted, 0, id));
    backend.until(5).await;
    assert_eq!(depth(), 3);
    leaver.abort();
    backend.until(6).await;
    assert_eq!(depth(), 2);
    replies(rest).await;
    assert_eq!(depth(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_keeps_the_waker_of_a_batch_keeps_none_of_its_keys() {
    static KEPT: Mutex<Option<Waker>> = Mutex::new(None);

    #[collapse_runtime::request_collapser(batch = "keep_waker", context(backend))]
    async fn pooled(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    async fn keep_waker(backend: Arc<Backend>, keys: &[Key]) -> Result<Vec<(Key, Row)>, Error> {
        let waker = std::future::poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        *KEPT.lock().unwrap() = Some(waker);
        backend.batch(keys).await
    }
    let backend = Backend::healthy();
    assert_eq!(backend.join(pooled, [1, 2]).await, [Batch(10); 2]);
    backend.assert_nothing_left();
    KEPT.lock().unwrap().take().unwrap().wake();
}

#[tokio::test(start_paused = true)]
async fn a_call_that_joins_just_as_its_scope_goes_idle_is_found_by_the_next() {
    /// Joins from within a wake, as another thread might at that moment.
    struct JoinOnWake(Mutex<Option<Call>>);

    impl Wake for JoinOnWake {
        fn wake(self: Arc<Self>) {
            let mut call = self.0.lock().unwrap();
            assert!(call.as_mut().unwrap().now_or_never().is_none());
        }
    }
    let backend = Backend::healthy();
    let joiner = Arc::new(JoinOnWake(Mutex::new(Some(backend.call(get, 3)))));
    let runner = stalled_after(1, backend.call(get, 1)).await;
    let (mut waiter, waker) = (backend.call(get, 2), Waker::from(joiner.clone()));
    assert!(
        waiter
            .poll_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );
    assert_eq!(runner.await, Batch(10));
    backend.join(get, [4]).await;
    assert_eq!(backend.batches()[1].1, [3, 4]);
}

#[tokio::test(start_paused = true)]
async fn no_timer_is_left_once_the_calls_have_ended() {
    collapsed!(
        limited,
        max_batch_size = 1,
        max_concurrent_batches = 1,
        max_concurrent_fallbacks = 1
    );
    let backend = Backend::new(&[Fail(10)], &[Succeed(100)]);
    assert_eq!(backend.join(limited, [1, 2]).await, [Body(110), Body(210)]);

    // While the runtime idles, a paused clock jumps to any timer that there is.
    let (done, idled) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| {
        std::thread::sleep(ms(50));
        done.send(())
    });
    idled.await.unwrap();
    assert_eq!(backend.now(), 210);
}
