//! What one request remembers.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use collapse_runtime::request::{self, carry, clear_cache};
use collapse_runtime::{request_collapser, request_scope};
use tokio::time::sleep;

use crate::support::{Answer, Backend, Fault, LATENCY, ask, collapsed, ms};

#[tokio::test(start_paused = true)]
async fn remembers_only_inside_a_scope_and_with_the_option() {
    collapsed!(cached, request_cache);
    collapsed!(fresh,);
    let backend = Backend::new();
    request_scope(async {
        assert_eq!(ask([1], |id| cached(&backend, id)).await, LATENCY);
        assert_eq!(ask([1], |id| cached(&backend, id)).await, ms(0));
        ask([2], |id| fresh(&backend, id)).await;
        ask([2], |id| fresh(&backend, id)).await;
    })
    .await;
    clear_cache();
    ask([1], |id| cached(&backend, id)).await;
    ask([1], |id| cached(&backend, id)).await;
    assert_eq!(backend.batches(), [[1], [2], [2], [1], [1]]);
}

#[tokio::test(start_paused = true)]
async fn remembers_a_fallbacks_answer_but_no_error() {
    collapsed!(get, request_cache);
    collapsed!(rejected, request_cache, on_error = |error| error.clone());
    let backend = Backend::with(Fault::Outage);
    request_scope(async {
        assert!(get(&backend, 1).await.is_err());
        assert!(rejected(&backend, 2).await.is_err());
        backend.set_fault(Some(Fault::Error));
        assert_eq!(get(&backend, 1).await, Ok(10));
        backend.set_fault(None);
        assert_eq!(get(&backend, 1).await, Ok(10));
        assert_eq!(rejected(&backend, 2).await, Ok(20));
    })
    .await;
    assert_eq!(backend.batches(), [[1], [2], [1], [2]]);
    assert_eq!(backend.bodies(), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn remembers_that_a_key_is_absent() {
    #[request_collapser(batch = Backend::many, context(backend), scope = global, request_cache)]
    async fn find(backend: &Backend, id: u32) -> Option<u32> {
        backend.one(id).await.ok()
    }

    let backend = Backend::with(Fault::NoRows);
    let twice = async { [find(&backend, 1).await, find(&backend, 1).await] };
    assert_eq!(request_scope(twice).await, [None, None]);
    assert_eq!(
        (backend.batches(), backend.bodies()),
        (vec![vec![1]], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn keeps_functions_scopes_and_arguments_apart() {
    struct Shard(u32);

    impl Shard {
        #[request_collapser(batch = many, key = id, scope = self.0, request_cache)]
        async fn get(&self, tenant: &str, id: u32) -> String {
            format!("{tenant} {id} fell back")
        }

        #[request_collapser(batch = |ids| self.many("other", &ids), scope = self.0, request_cache)]
        async fn other(&self, id: u32) -> String {
            format!("{id} fell back")
        }

        async fn many(&self, tenant: &str, ids: &[u32]) -> Vec<(u32, String)> {
            ids.iter()
                .map(|id| (*id, format!("{} {tenant} {id}", self.0)))
                .collect()
        }
    }

    crate::support::tracing::install();
    request_scope(async {
        for _ in 0..2 {
            assert_eq!(Shard(1).get("a", 7).await, "1 a 7");
            assert_eq!(Shard(2).get("a", 7).await, "2 a 7");
            assert_eq!(Shard(1).get("b", 7).await, "1 b 7");
            assert_eq!(Shard(1).other(7).await, "1 other 7");
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_clear_forgets_answers_and_those_still_on_their_way() {
    collapsed!(get, request_cache);
    // With the error, it is the body that is running at the time of the write.
    for (fault, write_after) in [(None, ms(5)), (Some(Fault::Error), ms(15))] {
        let backend = Backend::new();
        backend.set_fault(fault);
        request_scope(async {
            assert_eq!(get(&backend, 1).await, Ok(10));
            let (racing, ()) = tokio::join!(get(&backend, 2), async {
                sleep(write_after).await;
                backend.write();
                clear_cache();
            });
            assert_eq!(racing, Ok(20));
            for _ in 0..2 {
                assert_eq!(get(&backend, 1).await, Ok(11));
                assert_eq!(get(&backend, 2).await, Ok(21));
            }
        })
        .await;
        assert_eq!(backend.batches(), [[1], [2], [1], [2]]);
    }
}

#[tokio::test(start_paused = true)]
async fn holds_ten_thousand_answers_and_a_clear_makes_room() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    request_scope(async {
        ask(0..10_000, |id| get(&backend, id)).await;
        ask([10_000], |id| get(&backend, id)).await;
        backend.batches();
        ask(0..=10_000, |id| get(&backend, id)).await;
        assert_eq!(backend.batches(), [[10_000]]);

        clear_cache();
        ask([10_000], |id| get(&backend, id)).await;
        ask([10_000], |id| get(&backend, id)).await;
        assert_eq!(backend.batches(), [[10_000]]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_shares_the_cache_only_if_it_is_carried() {
    collapsed!(get, request_cache);
    let backend = &*Box::leak(Box::new(Backend::new()));
    request_scope(async {
        let carried = || tokio::spawn(carry(get(backend, 1)));
        assert_eq!(carried().await.unwrap(), Ok(10));
        backend.write();
        assert_eq!(get(backend, 1).await, Ok(10));
        assert_eq!(carried().await.unwrap(), Ok(10));
        assert_eq!(tokio::spawn(get(backend, 1)).await.unwrap(), Ok(11));

        tokio::spawn(carry(async { clear_cache() })).await.unwrap();
        assert_eq!(get(backend, 1).await, Ok(11));
    })
    .await;
    assert_eq!(carry(async { request::id() }).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_nested_scope_starts_empty_and_its_clear_reaches_the_outer_one() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    let read = async || -> Answer { get(&backend, 1).await };
    request_scope(async {
        assert_eq!(read().await, Ok(10));
        backend.write();
        assert_eq!(request_scope(read()).await, Ok(11));
        assert_eq!(read().await, Ok(10));
        assert_ne!(request_scope(async { request::id() }).await, request::id());

        request_scope(async { clear_cache() }).await;
        assert_eq!(read().await, Ok(11));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn answers_are_freed_with_the_scope_even_if_one_opened_in_it_lives_on() {
    #[request_collapser(positional, request_cache, batch = async |ids| { vec![Arc::new(ids[0])] })]
    async fn get(id: u32) -> Arc<u32> {
        Arc::new(id)
    }

    crate::support::tracing::install();
    let (answer, _job) = request_scope(async {
        let answer = Arc::downgrade(&get(1).await);
        assert_eq!(answer.strong_count(), 1);
        (
            answer,
            tokio::spawn(request_scope(std::future::pending::<()>())),
        )
    })
    .await;
    assert_eq!(answer.strong_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_clear_reaches_past_a_scope_that_has_ended() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    request_scope(async {
        assert_eq!(get(&backend, 1).await, Ok(10));
        backend.write();
        let mut job = None;
        request_scope(async { job = Some(tokio::spawn(request_scope(async { clear_cache() }))) })
            .await;
        job.unwrap().await.unwrap();
        assert_eq!(get(&backend, 1).await, Ok(11));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn remembers_unequal_keys_that_hash_alike() {
    #[derive(Clone, PartialEq, Eq)]
    struct Key(u32);

    impl Hash for Key {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    #[request_collapser(batch = many, context(backend), scope = global, positional, request_cache)]
    async fn get(backend: &Backend, key: Key) -> Answer {
        backend.one(key.0).await
    }

    async fn many(backend: &Backend, keys: &[Key]) -> Result<Vec<u32>, String> {
        let ids = Vec::from_iter(keys.iter().map(|key| key.0));
        backend.many(&ids).await?;
        Ok(ids.iter().map(|id| id * 10).collect())
    }

    let backend = Backend::new();
    request_scope(async {
        for _ in 0..2 {
            ask([1], |id| get(&backend, Key(id))).await;
            ask([2, 3], |id| get(&backend, Key(id))).await;
        }
    })
    .await;
    assert_eq!(backend.batches(), [vec![1], vec![2, 3]]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_for_one_key_take_one_place() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    request_scope(async {
        ask([1; 10_000], |id| get(&backend, id)).await;
        ask([2], |id| get(&backend, id)).await;
        ask([2], |id| get(&backend, id)).await;
    })
    .await;
    assert_eq!(backend.batches(), [[1], [2]]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_gets_no_answer_is_not_kept() {
    #[request_collapser(batch = many, context(backend), scope = global, positional, request_cache)]
    async fn get(backend: &Backend, id: Arc<u32>) -> Answer {
        backend.one(*id).await
    }

    async fn many(_: &Backend, _: &[Arc<u32>]) -> Result<Vec<u32>, String> {
        Err("down".into())
    }

    let (backend, key) = (Backend::with(Fault::Outage), Arc::new(1));
    request_scope(async {
        let (first, second) = tokio::join!(get(&backend, key.clone()), get(&backend, key.clone()));
        assert!(first.is_err() && second.is_err());
        assert_eq!(Arc::strong_count(&key), 1);
    })
    .await;
}
