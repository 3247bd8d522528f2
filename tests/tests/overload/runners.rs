//! A healthy backend is not blamed for what happens to the callers that run its batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use collapse_runtime::{request_collapser, stats};
use collapse_tests::arena::MAX_WAIT_MS;
use futures::future::join_all;
use tokio::time::{advance, sleep, timeout};

#[derive(Default)]
struct Backend {
    batches: AtomicU32,
    bodies: AtomicU32,
}

impl Backend {
    #[request_collapser(batch = "many", positional)]
    async fn get(&self, id: u32) -> u32 {
        self.one(id).await
    }

    #[request_collapser(batch = "many", positional, name = "busy")]
    async fn get_on_a_busy_thread(&self, id: u32) -> u32 {
        self.one(id).await
    }

    async fn one(&self, id: u32) -> u32 {
        self.bodies.fetch_add(1, Relaxed);
        sleep(Duration::from_millis(1)).await;
        id
    }

    async fn many(&self, ids: &[u32]) -> Vec<u32> {
        self.batches.fetch_add(1, Relaxed);
        sleep(Duration::from_millis(1)).await;
        ids.to_vec()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn callers_that_give_up_do_not_send_the_others_to_the_body() {
    const TASKS: u32 = 200;
    const CALLS_EACH: u32 = 100;

    let backend = Arc::new(Backend::default());
    let client = |task: u32| {
        let (backend, mut rng) = (Arc::clone(&backend), fastrand::Rng::with_seed(task.into()));
        tokio::spawn(async move {
            for id in task * CALLS_EACH..(task + 1) * CALLS_EACH {
                let patience = match rng.u8(..3) {
                    0 => Duration::from_micros(rng.u64(..2000)),
                    _ => Duration::MAX,
                };
                if let Ok(answer) = timeout(patience, backend.get(id)).await {
                    assert_eq!(answer, id);
                }
            }
        })
    };
    for ended in join_all((0..TASKS).map(client)).await {
        ended.unwrap();
    }
    let (bodies, calls) = (backend.bodies.load(Relaxed), TASKS * CALLS_EACH);
    assert!(
        bodies < calls / 100,
        "{bodies} of {calls} calls ran the body"
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_came_while_the_thread_was_busy_is_used() {
    let backend = Arc::new(Backend::default());
    let call = |id| {
        let backend = Arc::clone(&backend);
        tokio::spawn(async move { backend.get_on_a_busy_thread(id).await })
    };
    let calls: Vec<_> = (0..10).map(call).collect();
    while backend.batches.load(Relaxed) == 0 {
        tokio::task::yield_now().await;
    }
    // No task runs until both the query's timer and the deadline have passed.
    advance(Duration::from_millis(MAX_WAIT_MS + 100)).await;

    assert!(
        join_all(calls)
            .await
            .into_iter()
            .map(Result::unwrap)
            .eq(0..10)
    );
    assert_eq!(
        (backend.batches.load(Relaxed), backend.bodies.load(Relaxed)),
        (1, 0)
    );
    let stats = stats::function("busy").unwrap();
    assert_eq!((stats.failed_batches, stats.fallbacks.total()), (0, 0));
}
