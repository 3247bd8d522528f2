//! A function gets the warnings that it would without the attribute, and no others. An `#[expect]`
//! that is not met fails the build, and those of clippy's lints are checked when clippy runs.

#![deny(unfulfilled_lint_expectations, unused)]
#![deny(clippy::shadow_reuse, clippy::shadow_same, clippy::shadow_unrelated)]

use async_trait::async_trait;
use collapse_runtime::request_collapser;
use tracing::instrument;

async fn doubled(ids: Vec<u64>) -> Vec<(u64, u64)> {
    ids.into_iter().map(|id| (id, id * 2)).collect()
}

#[expect(dead_code)]
#[request_collapser(batch = "doubled")]
async fn never_called(id: u64) -> u64 {
    id
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_the_body_forgets_is_unused() {
    #[expect(unused_variables)]
    #[request_collapser(batch = |ids| doubled(ids), key = id)]
    async fn plain(tenant: u32, id: u64) -> u64 {
        id
    }

    #[expect(unused_variables)]
    #[request_collapser(batch = |ids| doubled(ids), key = id)]
    async fn in_a_pattern(id: u64, (tenant, offset): (u32, u64)) -> u64 {
        id + offset
    }

    #[request_collapser(batch = |ids| doubled(ids), key = id)]
    async fn on_the_parameter(#[expect(unused_variables)] tenant: &u32, id: u64) -> u64 {
        id
    }

    #[request_collapser(batch = |ids| doubled(ids), key = id)]
    async fn inside_the_body(tenant: u32, id: u64) -> u64 {
        #![expect(unused_variables)]
        id
    }

    #[expect(unused_mut)]
    #[request_collapser(batch = "doubled")]
    async fn never_changed(mut id: u64) -> u64 {
        id
    }

    let answers = tokio::join!(
        plain(0, 1),
        in_a_pattern(2, (0, 0)),
        on_the_parameter(&0, 3),
        inside_the_body(0, 4),
        never_changed(5),
    );
    assert_eq!(answers, (2, 4, 6, 8, 10));
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_a_span_records_is_used() {
    #[request_collapser(batch = |ids| doubled(ids), key = id)]
    #[instrument(skip(region), fields(region = region % 2))]
    async fn recorded(tenant: u32, region: u8, (mut a, b): (u64, u8), id: u64) -> u64 {
        a += id;
        a
    }

    #[expect(unused_variables)]
    #[request_collapser(batch = |ids| doubled(ids), key = id)]
    #[instrument(skip(tenant))]
    async fn skipped(tenant: u32, id: u64) -> u64 {
        id
    }

    let answers = tokio::join!(recorded(0, 0, (0, 0), 1), skipped(0, 2));
    assert_eq!(answers, (2, 4));
}

#[tokio::test(start_paused = true)]
async fn under_async_trait_too() {
    #[async_trait]
    trait Store: Sync {
        #[expect(unused_variables)]
        #[request_collapser(batch = |ids| doubled(ids), key = id)]
        async fn get(&self, tenant: &str, id: u64) -> u64 {
            id
        }
    }

    impl Store for () {}

    assert_eq!(().get("", 1).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_crate_may_insist_on_explicit_returns() {
    #[deny(clippy::implicit_return)]
    #[request_collapser(batch = "doubled")]
    async fn one(id: u64) -> u64 {
        return id;
    }

    assert_eq!(one(1).await, 2);
}

#[tokio::test(start_paused = true)]
async fn only_the_users_own_shadowing_is_reported() {
    #[request_collapser(batch = |ids| doubled(ids.repeat(times)), key = id)]
    async fn copied(times: usize, id: u64) -> u64 {
        id * times as u64
    }

    #[expect(clippy::shadow_reuse)]
    #[request_collapser(batch = "doubled")]
    async fn shadows(id: u64) -> u64 {
        let id = id + 1;
        id * id
    }

    assert_eq!(tokio::join!(copied(1, 1), shadows(2)), (2, 4));
}
