//! Forgetting and priming one answer in the request cache.

use async_trait::async_trait;
use collapse_runtime::request::{forget, prime};
use collapse_runtime::{Settings, request_collapser, request_scope};
use tokio::time::sleep;

use crate::support::{Answer, Backend, Fault, collapsed, ms};

#[tokio::test(start_paused = true)]
async fn forget_and_prime_touch_one_entry_and_send_nothing() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    request_scope(async {
        let all = async || tokio::try_join!(get(&backend, 1), get(&backend, 2), get(&backend, 3));
        prime(get(&backend, 3), 7);
        assert_eq!(all().await, Ok((10, 20, 7)));
        backend.write();
        forget(get(&backend, 1));
        prime(get(&backend, 3), 8);
        assert_eq!(all().await, Ok((11, 20, 8)));
    })
    .await;
    assert_eq!(backend.batches(), [vec![1, 2], vec![1]]);
    assert!(backend.bodies().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_on_its_way_undoes_neither() {
    collapsed!(get, request_cache);
    // With the error, it is the bodies that are running at the time of the write.
    for (fault, write_after) in [(None, ms(5)), (Some(Fault::Error), ms(15))] {
        let backend = Backend::new();
        backend.set_fault(fault);
        request_scope(async {
            let both = async || tokio::try_join!(get(&backend, 1), get(&backend, 2));
            let (racing, ()) = tokio::join!(both(), async {
                sleep(write_after).await;
                backend.write();
                forget(get(&backend, 1));
                prime(get(&backend, 2), 7);
            });
            assert_eq!(racing, Ok((10, 20)));
            assert_eq!(both().await, Ok((11, 7)));
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_is_named_through_its_trait_with_its_scope_and_arguments() {
    #[async_trait]
    trait Names: Sync {
        async fn name(&self, locale: &str, id: u32) -> std::io::Result<Option<String>>;
    }

    struct Shard(u32);

    #[async_trait]
    impl Names for Shard {
        #[request_collapser(
            batch = async |ids| vec!["stored".to_owned(); ids.len()],
            positional, key = id, scope = self.0, request_cache
        )]
        async fn name(&self, locale: &str, id: u32) -> std::io::Result<Option<String>> {
            Ok(Some(format!("{locale} {id} fell back")))
        }
    }

    let [east, west]: [&dyn Names; 2] = [&Shard(1), &Shard(2)];
    let name = async |shard: &dyn Names, locale, id| shard.name(locale, id).await.unwrap();
    request_scope(async {
        prime(east.name("en", 1), Some("Ada".to_owned()));
        prime(east.name("en", 2), None);
        assert_eq!(name(east, "en", 1).await.unwrap(), "Ada");
        assert_eq!(name(east, "en", 2).await, None);
        assert_eq!(name(east, "fr", 1).await.unwrap(), "stored");
        assert_eq!(name(west, "en", 1).await.unwrap(), "stored");
        forget(east.name("en", 1));
        assert_eq!(name(east, "en", 1).await.unwrap(), "stored");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_outer_scope_keeps_no_answer_that_an_inner_one_has_replaced() {
    collapsed!(get, request_cache);
    let backend = Backend::new();
    request_scope(async {
        let both = async || tokio::try_join!(get(&backend, 1), get(&backend, 2));
        assert_eq!(both().await, Ok((10, 20)));
        request_scope(async {
            backend.write();
            forget(get(&backend, 1));
            prime(get(&backend, 2), 7);
        })
        .await;
        assert_eq!(both().await, Ok((11, 21)));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_body_runs_outside_a_scope_or_for_a_call_that_passes_the_cache_by() {
    #[request_collapser(
        batch = Backend::many, context(backend), scope = global, request_cache, when = id > 0,
        name = "passing_by"
    )]
    async fn get(backend: &Backend, id: u32) -> Answer {
        backend.one(id).await
    }

    let backend = Backend::new();
    prime(get(&backend, 1), 7);
    request_scope(async {
        prime(get(&backend, 0), 7);
        assert_eq!(get(&backend, 1).await, Ok(10));
        backend.write();
        // An answer from before the function was switched off must not outlast the write.
        Settings::new()
            .enabled(false)
            .apply_to("passing_by")
            .unwrap();
        forget(get(&backend, 1));
        Settings::new().apply_to("passing_by").unwrap();
        assert_eq!(get(&backend, 1).await, Ok(11));
    })
    .await;
    assert!(backend.bodies().is_empty());
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "without any `Ok`")]
async fn a_value_in_an_ok_is_refused() {
    collapsed!(get, request_cache);
    request_scope(async { prime(get(&Backend::new(), 1), Answer::Ok(7)) }).await;
}
