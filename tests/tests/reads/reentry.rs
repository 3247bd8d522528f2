//! Promise 8: the body and the batch function may call each other.

use std::sync::Arc;

use collapse_runtime::request_collapser;
use futures::future::BoxFuture;

use crate::backend::*;

type Rows = Result<Vec<(Key, Row)>, Error>;

#[tokio::test(start_paused = true)]
async fn the_body_may_call_the_batch_function() {
    #[request_collapser(batch = "Backend::batch", context(backend), max_concurrent_batches = 1)]
    async fn delegating(backend: Arc<Backend>, key: Key) -> Answer {
        Ok(backend.batch(&[key]).await?.remove(0).1)
    }
    let backend = Backend::new(&[Fail(5), Succeed(10)], &[]);
    assert_eq!(backend.join(delegating, [1, 2]).await, [Batch(15); 2]);
    assert_eq!(backend.batches().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_call_from_inside_its_own_batch_gets_the_body() {
    #[request_collapser(batch = "one_by_one", context(backend), max_concurrent_batches = 1)]
    async fn looping(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    fn one_by_one(backend: Arc<Backend>, keys: Vec<Key>) -> BoxFuture<'static, Rows> {
        Box::pin(async move {
            let mut rows = Vec::new();
            for key in keys {
                rows.push((key.clone(), looping(backend.clone(), key).await?));
            }
            Ok(rows)
        })
    }
    let backend = Backend::new(&[], &[Succeed(10)]);
    // The second pair calls while the first batch is suspended on this thread, and still batches.
    let replies = backend
        .run(looping, &[(0, 1), (0, 2), (5, 3), (5, 4)])
        .await;
    assert_eq!(replies, [20, 20, 40, 40].map(Body));
    assert_eq!(backend.bodies(), [0, 10, 20, 30]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_may_call_another_collapsed_function_which_still_batches() {
    #[request_collapser(batch = "through_get", context(backend))]
    async fn outer(backend: Arc<Backend>, key: Key) -> Answer {
        backend.body(key).await
    }
    async fn through_get(backend: Arc<Backend>, keys: Vec<Key>) -> Rows {
        let calls = keys.iter().map(|key| get(backend.clone(), key.clone()));
        let rows = futures::future::try_join_all(calls).await?;
        Ok(keys.into_iter().zip(rows).collect())
    }
    let backend = Backend::healthy();
    assert_eq!(backend.join(outer, 1..=3).await, [Batch(10); 3]);
    assert_eq!(backend.batches(), [(0, vec![1, 2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_calls_itself_with_every_fallback_slot_taken_does_not_deadlock() {
    #[request_collapser(
        batch = "Backend::batch",
        context(backend),
        max_concurrent_fallbacks = 2
    )]
    async fn with_parent(backend: Arc<Backend>, key: Key) -> Answer {
        if key.id >= 10 {
            parent(&backend, key.id / 10).await;
        }
        backend.body(key).await
    }
    fn parent(backend: &Arc<Backend>, id: u32) -> Call {
        backend.call(with_parent, id)
    }
    let backend = Backend::new(&[Fail(0)], &[Succeed(1)]);
    assert_eq!(backend.join(with_parent, [10, 20]).await, [Body(2); 2]);
    assert_eq!(backend.bodies(), [0, 0, 1, 1]);
    backend.assert_nothing_left();
}
