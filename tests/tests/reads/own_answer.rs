//! Promise 1. Every other test checks it too, through `Backend::call`.

use std::hash::{Hash, Hasher};

use collapse_runtime::request_collapser;
use futures::future::join_all;

#[derive(Clone, PartialEq, Eq)]
struct Colliding(u32);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// The tenant, the key and the size of the batch.
type Row = (u32, u32, usize);

#[request_collapser(batch = "echo_all", key = key, share_in_flight, max_batch_size = 2)]
async fn echo(tenant: Colliding, key: Colliding) -> Row {
    (tenant.0, key.0, 0)
}

async fn echo_all(tenant: Colliding, keys: &[Colliding]) -> Vec<(Colliding, Row)> {
    tokio::task::yield_now().await;
    let row = |key: &Colliding| (key.clone(), (tenant.0, key.0, keys.len()));
    keys.iter().map(row).collect()
}

#[tokio::test(start_paused = true)]
async fn keys_and_scopes_with_equal_hashes_stay_apart() {
    let asked = [(1, 1), (2, 1), (1, 2), (2, 2), (1, 3), (1, 4), (2, 1)];
    let calls = asked.map(|(tenant, key)| echo(Colliding(tenant), Colliding(key)));
    assert_eq!(
        join_all(calls).await,
        asked.map(|(tenant, key)| (tenant, key, 2))
    );
}
