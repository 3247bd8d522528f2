//! The warnings that say why a function does not batch.

use std::sync::Arc;
use std::time::Duration;

use collapse_runtime::{Scope, request_collapser, stats, write_collapser};
use futures::future::join_all;
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::tracing::{install, warnings};
use crate::support::{Backend, Fault, LATENCY, ask, collapsed, ms};

/// The warnings of this test, other than those about single batches.
fn advice() -> Vec<String> {
    let messages = warnings()
        .into_iter()
        .map(|it| it.fields["message"].clone());
    let is_advice = |it: &String| it.starts_with("calls overlap") || it.starts_with("most calls");
    messages.filter(is_advice).collect()
}

/// Asserts that there was one piece of advice, and that of all causes it names just `named`.
#[track_caller]
fn assert_blames(named: &[&str]) {
    let [advice] = &advice()[..] else {
        panic!("expected one warning: {:?}", advice());
    };
    for cause in named {
        assert!(advice.contains(cause), "{advice}");
    }
    let openings = ["Each has its own", "They differ in", "They are on"];
    let causes = openings.map(|opening| advice.matches(opening).count());
    assert_eq!(causes.iter().sum::<usize>(), named.len(), "{advice}");
}

fn queries(name: &str) -> u64 {
    let stats = stats::function(name).unwrap();
    stats.batches + stats.unbatched_calls
}

async fn echo(ids: &[u32]) -> Vec<u32> {
    sleep(LATENCY).await;
    ids.to_vec()
}

/// Makes each of `calls` at once, and checks that it gets its own number back.
async fn burst<F: Future<Output = u32>>(calls: u32, call: impl Fn(u32) -> F) {
    install();
    let answers = join_all((0..calls).map(call)).await;
    assert_eq!(answers, Vec::from_iter(0..calls));
}

/// Starts `calls` tasks, one in each `gap`, whether or not the earlier ones have ended.
async fn steadily<F>(calls: u32, gap: Duration, call: impl Fn(u32) -> F)
where
    F: Future<Output = u32> + Send + 'static,
{
    install();
    let mut tasks = JoinSet::new();
    for id in 0..calls {
        let answer = call(id);
        tasks.spawn(async move { assert_eq!(answer.await, id) });
        sleep(gap).await;
    }
    tasks.join_all().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_built_for_each_request_is_named_once() {
    struct Repo<P>(P);

    impl<P> Repo<P> {
        #[request_collapser(batch = |ids| echo(&ids), positional, name = "advice.instance")]
        async fn get(&self, id: u32) -> u32 {
            echo(&[id]).await[0]
        }
    }

    let pool = &Arc::new(());
    for _ in 0..3 {
        burst(1000, async |id| Repo(Arc::clone(pool)).get(id).await).await;
    }
    assert_blames(&["instance of `self`: write `scope = global`"]);
    assert_eq!(warnings()[0].fields["name"], "advice.instance");
    assert_eq!(queries("advice.instance"), 3000);
}

#[tokio::test(start_paused = true)]
async fn of_several_instances_the_one_that_differs_is_named() {
    #[request_collapser(batch = |ids| echo(&ids), positional, context(_pool, _session), scope = instance)]
    async fn get(_pool: &u8, _session: Arc<u8>, id: u32) -> u32 {
        echo(&[id]).await[0]
    }

    let pool = 0;
    burst(300, |id| get(&pool, Arc::new(0), id)).await;
    assert_blames(&["instance of `_session`"]);
    let caution = "If it may be a transaction, also name the one type that may share";
    assert!(advice()[0].contains(caution));
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_differs_in_every_call_is_named_and_a_tenant_is_not() {
    #[request_collapser(batch = |ids| echo(&ids), positional, key = id)]
    async fn get(tenant: u32, id: u32, trace: &str) -> u32 {
        assert_eq!((tenant, trace), (id % 3, &*format!("secret {id}")));
        echo(&[id]).await[0]
    }

    burst(300, async |id| {
        get(id % 3, id, &format!("secret {id}")).await
    })
    .await;
    assert_blames(&["argument `trace`: add it to `key`"]);
    assert!(!advice()[0].contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn a_scope_and_a_partition_that_both_differ_are_both_named() {
    #[request_collapser(batch = |ids| echo(&ids), positional, scope = Scope::new(), partition_by = Scope::new())]
    async fn get(id: u32) -> u32 {
        echo(&[id]).await[0]
    }

    burst(300, get).await;
    assert_blames(&["value of `scope`", "value of `partition_by`"]);
}

#[tokio::test(start_paused = true)]
async fn a_partition_is_named_and_the_instance_that_all_share_is_not() {
    struct Repo;

    impl Repo {
        #[request_collapser(batch = |ids| echo(&ids), positional, partition_by = Scope::new())]
        async fn partitioned(&self, id: u32) -> u32 {
            echo(&[id]).await[0]
        }
    }

    burst(300, |id| Repo.partitioned(id)).await;
    assert_blames(&["value of `partition_by`"]);
}

#[test]
fn separate_runtimes_are_named() {
    #[request_collapser(batch = |ids| echo(&ids), positional)]
    async fn get(id: u32) -> u32 {
        echo(&[id]).await[0]
    }

    install();
    let mut builder = Builder::new_current_thread();
    let runtimes = [(); 16].map(|()| builder.enable_time().start_paused(true).build().unwrap());
    for _ in 0..40 {
        let mut calls = [(); 16].map(|()| Box::pin(get(7)));
        for (runtime, call) in runtimes.iter().zip(&mut calls) {
            assert!(
                runtime
                    .block_on(async { futures::poll!(call) })
                    .is_pending()
            );
        }
        for (runtime, call) in runtimes.iter().zip(calls) {
            assert_eq!(runtime.block_on(call), 7);
        }
    }
    assert_blames(&["separate tokio runtimes"]);
}

#[tokio::test(start_paused = true)]
async fn light_traffic_gets_no_advice_though_every_call_goes_alone() {
    #[request_collapser(batch = |ids| echo(&ids), positional, scope = Scope::new(), name = "advice.light")]
    async fn get(id: u32) -> u32 {
        echo(&[id]).await[0]
    }

    for round in 0..500 {
        burst(if round % 100 == 0 { 50 } else { 3 }, get).await;
    }
    let stats = stats::function("advice.light").unwrap();
    assert_eq!(queries("advice.light"), stats.calls);
    assert_eq!(advice(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn steady_traffic_gets_advice_only_when_it_is_both_heavy_and_kept_apart() {
    #[request_collapser(batch = |ids| echo(&ids), positional, name = "advice.together")]
    async fn together(id: u32) -> u32 {
        echo(&[id]).await[0]
    }

    #[request_collapser(batch = |ids| echo(&ids), positional, scope = Scope::new())]
    async fn apart(id: u32) -> u32 {
        echo(&[id]).await[0]
    }

    steadily(1000, ms(1), together).await;
    assert!(stats::function("advice.together").unwrap().batches < 500);
    steadily(1000, LATENCY / 2, apart).await;
    assert_eq!(advice(), [""; 0]);

    steadily(1000, ms(1), apart).await;
    assert_blames(&["value of `scope`"]);
}

#[tokio::test(start_paused = true)]
async fn many_quiet_tenants_beside_a_few_busy_ones_get_no_advice() {
    /// A larger batch takes longer, so those of one key all end first.
    async fn many(_tenant: u32, ids: &[u32]) -> Vec<u32> {
        sleep(Duration::from_millis(ids.len() as u64)).await;
        ids.to_vec()
    }

    #[request_collapser(batch = "many", positional, key = id, name = "advice.tenants")]
    async fn get(tenant: u32, id: u32) -> u32 {
        many(tenant, &[id]).await[0]
    }

    for _ in 0..5 {
        burst(1000, |id| get(if id < 600 { id } else { id % 4 }, id)).await;
    }
    assert_eq!(queries("advice.tenants"), 3000);
    assert_eq!(advice(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn when_most_calls_end_in_the_body_the_main_reason_is_named_once() {
    collapsed!(hangs,);
    collapsed!(errs,);
    collapsed!(panics,);
    collapsed!(omits,);
    collapsed!(repeats,);

    let reasons = [
        "outlasts `max_wait_ms`",
        "returns errors",
        "panics",
        "write `on_missing`",
        "`group_by`",
    ];
    for (earlier, (fault, reason)) in Fault::OF_BATCH.into_iter().zip(reasons).enumerate() {
        let backend = &Backend::with(fault);
        let call = async |id| match fault {
            Fault::Hang => hangs(backend, id).await,
            Fault::Error => errs(backend, id).await,
            Fault::Panic => panics(backend, id).await,
            Fault::NoRows => omits(backend, id).await,
            _ => repeats(backend, id).await,
        };
        for _ in 0..40 {
            ask(0..20, &call).await;
            sleep(Duration::from_secs(5)).await;
        }
        assert_eq!(backend.bodies().len(), 800);
        let advice = advice().split_off(earlier);
        assert!(
            matches!(&advice[..], [only] if only.contains(reason)),
            "{fault:?}: {advice:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_never_overlap_get_no_advice_though_most_end_in_the_body() {
    collapsed!(get,);
    let backend = Backend::new();
    for id in 0..600 {
        ask([id], |id| get(&backend, id)).await;
    }
    assert_eq!(backend.bodies().len(), 600 - 32);
    assert_eq!(advice(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_start_and_a_short_outage_get_no_advice() {
    collapsed!(get, max_concurrent_fallbacks = 1000);
    let backend = Backend::new();
    for (fault, rounds) in [(Some(Fault::Hang), 2), (None, 30), (Some(Fault::Error), 5)] {
        backend.set_fault(fault);
        for _ in 0..rounds {
            ask(0..300, |id| get(&backend, id)).await;
        }
    }
    assert_eq!(backend.bodies().len(), 7 * 300);
    assert_eq!(advice(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_keeps_writes_apart_is_named() {
    #[write_collapser(batch = |ids| echo(ids), item = id, independent, positional)]
    async fn put(id: u32, trace: &str) -> u32 {
        assert_eq!(id.to_string(), trace);
        echo(&[id]).await[0]
    }

    burst(300, async |id| put(id, &id.to_string()).await).await;
    assert_blames(&["argument `trace`: add it to `item`"]);
}

/// Takes as many milliseconds as `time` says for its first id.
async fn echo_after(ids: &[u32], time: fn(u32) -> u64) -> Vec<u32> {
    sleep(ms(time(ids[0]))).await;
    ids.to_vec()
}

#[track_caller]
fn assert_bodies_are_blamed_on(reason: &str) {
    let advice = advice();
    assert!(
        matches!(&advice[..], [only] if only.contains(reason)),
        "{advice:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn writes_that_keep_waiting_for_a_slot_are_told() {
    #[write_collapser(batch = |ids| echo_after(ids, |_| 100), max_wait_ms = 10, max_concurrent_batches = 1, independent, positional)]
    async fn put(id: u32) -> u32 {
        id
    }

    steadily(2000, ms(1), put).await;
    assert_bodies_are_blamed_on("`max_concurrent_batches`");
}

#[tokio::test(start_paused = true)]
async fn writes_behind_one_stalled_batch_get_no_advice() {
    #[write_collapser(batch = |ids| echo_after(ids, |id| if id == 0 { 900 } else { 1 }), max_wait_ms = 10, max_concurrent_batches = 1, name = "advice.stall", independent, positional)]
    async fn put(id: u32) -> u32 {
        echo_after(&[id], |_| 1).await[0]
    }

    steadily(1000, ms(1), put).await;
    assert!(stats::function("advice.stall").unwrap().fallbacks.timeout > 800);
    assert_eq!(advice(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn writes_that_are_mostly_halved_down_to_the_body_are_told() {
    #[write_collapser(batch = async |_| Err::<Vec<u32>, ()>(()), split_if = |()| true, independent, positional)]
    async fn put(id: u32) -> Result<u32, ()> {
        Ok(id)
    }

    for _ in 0..20 {
        burst(32, async |id| put(id).await.unwrap()).await;
    }
    assert_bodies_are_blamed_on("a result for each item");
}
