//! `task_locals(..)`. These tests are a crate of their own, since every attribute in a crate must
//! account for each task-local in it.

use std::sync::Mutex;

use collapse_runtime::{request_collapser, request_scope, write_collapser};
use futures::future::join_all;
use tokio::join;

tokio::task_local! {
    static TENANT: &'static str;
    static REQUEST: Request;
}

/// Neither `Eq` nor `Hash`.
#[derive(Clone)]
struct Request {
    tenant: String,
    number: u32,
}

/// As services read it: with a default, so that a mistake does not show.
fn tenant() -> &'static str {
    TENANT.try_get().unwrap_or("public")
}

/// What each key's caller learns: the tenant that its batch saw, and the batch's keys.
async fn seen(ids: Vec<u32>) -> Vec<String> {
    tokio::task::yield_now().await;
    vec![format!("{} {ids:?}", tenant()); ids.len()]
}

/// Two calls of one tenant, one of another, and two of none.
async fn assert_kept_apart<F: Future<Output = String>>(call: impl Fn(u32) -> F) {
    let answers = join!(
        TENANT.scope("a", call(1)),
        TENANT.scope("b", call(1)),
        call(1),
        TENANT.scope("a", call(2)),
        call(3),
    );
    assert_eq!(
        <[String; 5]>::from(answers),
        [
            "a [1, 2]",
            "b [1]",
            "public [1, 3]",
            "a [1, 2]",
            "public [1, 3]"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn only_callers_with_equal_values_or_none_share_a_batch() {
    #[request_collapser(batch = "seen", positional, task_locals(same(TENANT), ignore(REQUEST)))]
    async fn get(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    assert_kept_apart(get).await;
}

#[tokio::test(start_paused = true)]
async fn a_spawned_batch_sees_the_value() {
    #[request_collapser(
        batch = "seen",
        positional,
        spawn,
        task_locals(same(crate::TENANT), ignore(REQUEST))
    )]
    async fn get(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    assert_kept_apart(get).await;
}

#[tokio::test(start_paused = true)]
async fn a_writes_batch_sees_the_value() {
    #[write_collapser(batch = |ids| seen(ids.to_vec()), independent, positional, window_ms = 1, task_locals(same(TENANT), ignore(REQUEST)))]
    async fn save(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    assert_kept_apart(save).await;
}

#[tokio::test(start_paused = true)]
async fn each_half_of_a_write_sees_it_too() {
    static TRIED: Mutex<Vec<String>> = Mutex::new(Vec::new());

    #[write_collapser(batch = "save_all", independent, window_ms = 1, split_if = |_| true, task_locals(same(TENANT), ignore(REQUEST)))]
    async fn save(id: u32) -> Result<(), String> {
        unreachable!("{id} is in a batch")
    }

    async fn save_all(ids: &[u32]) -> Result<(), String> {
        TRIED.lock().unwrap().push(format!("{} {ids:?}", tenant()));
        (ids.len() <= 2).then_some(()).ok_or("too many".to_owned())
    }

    let results = TENANT.scope("a", join_all((1..=4).map(save))).await;
    assert_eq!(results, [Ok(()), Ok(()), Ok(()), Ok(())]);
    let mut tried = TRIED.lock().unwrap();
    tried.sort();
    assert_eq!(*tried, ["a [1, 2, 3, 4]", "a [1, 2]", "a [3, 4]"]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_only_calls_another_function_keeps_tenants_apart_for_it() {
    #[request_collapser(batch = "seen", positional, partition_by = tenant())]
    async fn inner(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    #[request_collapser(batch = |ids| join_all(ids.into_iter().map(inner)), positional, task_locals(same(TENANT, REQUEST, |it| it.tenant)))]
    async fn outer(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    assert_kept_apart(outer).await;
}

#[tokio::test(start_paused = true)]
async fn a_part_is_compared_and_the_batch_sees_one_callers_whole_value() {
    #[request_collapser(batch = "many", positional, spawn, task_locals(same(REQUEST, |it| it.tenant), same(TENANT)))]
    async fn get(id: u32) -> (String, u32) {
        unreachable!("{id} is in a batch")
    }

    async fn many(ids: Vec<u32>) -> Vec<(String, u32)> {
        let Request { tenant, number } = REQUEST.get();
        let batch = seen(ids).await.into_iter();
        batch
            .map(|seen| (format!("{tenant} {seen}"), number))
            .collect()
    }

    let call = |(tenant, number): (&str, u32)| {
        let tenant = tenant.to_owned();
        REQUEST.scope(Request { tenant, number }, get(number))
    };
    let answers = TENANT.scope("t", join_all([("a", 1), ("b", 2), ("a", 3)].map(call)));
    let [first, other, second] = answers.await.try_into().unwrap();
    assert_eq!(other, ("b t [2]".to_owned(), 2));
    assert_eq!(first, second);
    assert!(first.0 == "a t [1, 3]" && [1, 3].contains(&first.1));
}

#[tokio::test(start_paused = true)]
async fn the_request_cache_keeps_tenants_apart() {
    #[request_collapser(
        batch = "seen",
        positional,
        request_cache,
        task_locals(same(TENANT), ignore(REQUEST))
    )]
    async fn get(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    let in_turn = async {
        [
            TENANT.scope("a", get(1)).await,
            TENANT.scope("b", get(1)).await,
        ]
    };
    assert_eq!(request_scope(in_turn).await, ["a [1]", "b [1]"]);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_task_local_keeps_nobody_apart_and_does_not_reach_a_spawned_batch() {
    #[request_collapser(
        batch = "seen",
        positional,
        spawn,
        task_locals(ignore(TENANT, REQUEST))
    )]
    async fn get(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    let (a, b) = join!(TENANT.scope("a", get(1)), TENANT.scope("b", get(2)));
    assert_eq!([a, b], ["public [1, 2]", "public [1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn a_partition_by_the_surroundings_needs_no_entries() {
    #[request_collapser(batch = "seen", positional, partition_by = TENANT.try_with(|id| *id).ok())]
    async fn get(id: u32) -> String {
        unreachable!("{id} is in a batch")
    }

    assert_kept_apart(get).await;
}

#[tokio::test(start_paused = true)]
async fn when_keeps_the_writes_of_a_task_local_transaction_in_their_own_task() {
    #[write_collapser(
        batch = |ids| seen(ids.to_vec()),
        independent,
        positional,
        window_ms = 1,
        task_locals(ignore(TENANT, REQUEST)),
        when = TENANT.try_with(|_| ()).is_err() && id > 0,
    )]
    async fn save(id: u32) -> String {
        format!("{} body {id}", tenant())
    }

    let results = join!(save(1), TENANT.scope("a", save(2)), save(3), save(0));
    assert_eq!(
        <[String; 4]>::from(results),
        [
            "public [1, 3]",
            "a body 2",
            "public [1, 3]",
            "public body 0"
        ]
    );
}
