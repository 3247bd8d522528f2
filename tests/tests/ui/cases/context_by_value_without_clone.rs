use std::collections::HashMap;

use collapse_runtime::request_collapser;

struct Pool;

impl Pool {
    fn query(&self, _: u64) -> Option<String> {
        todo!()
    }
}

#[request_collapser(batch = "load_many", context(pool), scope = global)]
async fn load(pool: Pool, id: u64) -> Option<String> {
    pool.query(id)
}

async fn load_many(_: Pool, _: &[u64]) -> HashMap<u64, String> {
    todo!()
}

fn main() {
    let _ = load(Pool, 1);
}
