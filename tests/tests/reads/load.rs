//! 10,000 calls a second on a small pool, with default options.

use std::sync::Arc;

use tokio::time::timeout;

use crate::backend::*;

/// Ten calls every millisecond, each with a new key. `None` for a client that gave up after 2 s.
async fn steady_load(
    backend: &Arc<Backend>,
    function: impl Function,
    millis: u32,
) -> Vec<Option<Reply>> {
    let mut clients = Vec::new();
    for id in 0..millis * 10 {
        if id % 10 == 0 {
            backend.until(u64::from(id / 10)).await;
        }
        let call = timeout(ms(2000), backend.call(function, id));
        clients.push(tokio::spawn(async { call.await.ok() }));
    }
    replies(clients).await
}

#[tokio::test(start_paused = true)]
async fn a_slow_backend_gets_larger_batches_and_nobody_falls_back() {
    let backend = Backend::with_pool(8, &[Succeed(50)], &[Succeed(50)]);
    let replies = steady_load(&backend, get, 2000).await;
    assert!(replies.iter().all(|reply| matches!(reply, Some(Batch(_)))));
    assert_eq!(backend.bodies(), []);
    let what_the_pool_can_serve = 8 * 2000 / 50;
    assert!(backend.batches().len() < what_the_pool_can_serve);
    backend.assert_nothing_left();
}

/// The backend stalls for a second. Whether batches answer all calls from a second after that.
async fn recovers(function: impl Function, body_ms: u64) -> bool {
    let backend = Backend::with_pool(10, &[Succeed(body_ms)], &[Succeed(body_ms)]);
    let stall = async {
        backend.until(20).await;
        let _every_connection = backend.pool.acquire_many(10).await;
        tokio::time::sleep(ms(1000)).await;
    };
    let (replies, ()) = tokio::join!(steady_load(&backend, function, 2500), stall);
    assert!(!backend.bodies().is_empty(), "the stall was felt");
    backend.assert_nothing_left();
    replies[20_200..]
        .iter()
        .all(|reply| matches!(reply, Some(Batch(_))))
}

#[tokio::test(start_paused = true)]
async fn batching_resumes_within_a_second_of_a_stall() {
    assert!(recovers(get, 2).await);
    assert!(recovers(get, 20).await);
}

#[tokio::test(start_paused = true)]
async fn without_the_limit_on_fallbacks_they_keep_the_backend_down() {
    collapsed!(unlimited, max_concurrent_fallbacks = 1_000_000);
    assert!(!recovers(unlimited, 20).await);
}
