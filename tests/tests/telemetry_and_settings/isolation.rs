//! Nothing crosses from one request to another.

use std::convert::Infallible;

use collapse_runtime::request::{self, RequestScopeLayer, carry, clear_cache};
use collapse_runtime::{request_collapser, request_scope};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{Answer, Backend, Fault, LATENCY, ask, collapsed, ms};

#[tokio::test(start_paused = true)]
async fn requests_share_a_batch_but_each_remembers_and_clears_only_its_own() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    let first = request_scope(async {
        assert_eq!(get(&backend, 1).await, Ok(10));
        backend.write();
        clear_cache();
    });
    let second = request_scope(async {
        assert_eq!(get(&backend, 2).await, Ok(20));
        sleep(ms(1)).await;
        assert_eq!(get(&backend, 1).await, Ok(11));
        assert_eq!(get(&backend, 2).await, Ok(20));
    });
    tokio::join!(first, second);
    assert_eq!(backend.batches(), [vec![1, 2], vec![1]]);
}

/// Two requests remember different values of `inner`, and then call `outer` at the same moment.
async fn after_caching<F: Future<Output = Answer>>(
    backend: &Backend,
    inner: impl AsyncFn() -> Answer,
    outer: impl Fn() -> F,
) -> (Answer, Answer) {
    let earlier = request_scope(async {
        assert_eq!(inner().await, Ok(10));
        backend.write();
        sleep(2 * LATENCY).await;
        outer().await
    });
    let later = request_scope(async {
        sleep(LATENCY + ms(5)).await;
        assert_eq!(inner().await, Ok(11));
        backend.write();
        sleep(ms(5)).await;
        outer().await
    });
    tokio::join!(earlier, later)
}

#[tokio::test(start_paused = true)]
async fn a_shared_batch_does_not_read_its_runners_cache() {
    collapsed!(inner, request_cache);

    #[request_collapser(batch = many, key = id, context(_backend), scope = global, positional)]
    async fn outer(_backend: &'static Backend, _spawns: bool, id: u32) -> Answer {
        Err(format!("{id} fell back"))
    }

    async fn many(
        backend: &'static Backend,
        spawns: bool,
        ids: &[u32],
    ) -> Result<Vec<u32>, String> {
        let call = inner(backend, ids[0]);
        if spawns {
            return Ok(vec![tokio::spawn(carry(call)).await.unwrap()?]);
        }
        Ok(vec![call.await?])
    }

    for spawns in [false, true] {
        let backend = &*Box::leak(Box::new(Backend::new()));
        let answers = after_caching(backend, || inner(backend, 1), || outer(backend, spawns, 1));
        assert_eq!(answers.await, (Ok(12), Ok(12)), "spawns: {spawns}");
        assert_eq!(backend.batches().len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_read_its_requests_cache_is_not_shared() {
    collapsed!(inner, request_cache);

    #[request_collapser(batch = |ids| broken.many(&ids), context(backend, broken), scope = global)]
    async fn outer(backend: &Backend, broken: &Backend, id: u32) -> Answer {
        broken.one(id).await?;
        inner(backend, id).await
    }

    let (backend, broken) = (Backend::new(), Backend::with(Fault::Error));
    let answers = after_caching(
        &backend,
        || inner(&backend, 1),
        || outer(&backend, &broken, 1),
    );
    assert_eq!(answers.await, (Ok(10), Ok(11)));
    assert_eq!(
        (broken.batches(), broken.bodies()),
        (vec![vec![1]], vec![1, 1])
    );

    // With nothing remembered, one run is fresh for both.
    let request = || request_scope(outer(&backend, &broken, 1));
    assert_eq!(tokio::join!(request(), request()), (Ok(12), Ok(12)));
    assert_eq!(broken.bodies(), [1]);
}

#[tokio::test(start_paused = true)]
async fn partitioning_by_request_keeps_each_batch_within_one() {
    collapsed!(get, partition_by = request::id());
    let backend = Backend::new();
    tokio::join!(
        request_scope(ask([1, 2], |id| get(&backend, id))),
        request_scope(ask([2, 3], |id| carry(get(&backend, id)))),
        ask([3, 4], |id| get(&backend, id)),
    );
    let mut batches = backend.batches();
    batches.sort();
    assert_eq!(batches, [[1, 2], [2, 3], [3, 4]]);
}

#[tokio::test(start_paused = true)]
async fn the_layer_opens_a_scope_for_each_request() {
    collapsed!(get, request_cache);
    let backend = &Backend::new();
    let service = RequestScopeLayer::new().layer(service_fn(|id| {
        let scope_of_call = request::id().unwrap();
        async move {
            assert_eq!(request::id(), Some(scope_of_call));
            let before = get(backend, id).await.unwrap();
            backend.write();
            Ok::<_, Infallible>([before, get(backend, id).await.unwrap()])
        }
    }));
    assert_eq!(service.clone().oneshot(1).await, Ok([10, 10]));
    assert_eq!(service.oneshot(1).await, Ok([11, 11]));
    assert_eq!(request::id(), None);
}
