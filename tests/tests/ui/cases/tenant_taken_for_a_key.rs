use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many")]
async fn load(tenant: u32, id: u64) -> Option<String> {
    todo!("{tenant} {id}")
}

async fn load_many(_: u32, _: &[u64]) -> HashMap<u64, String> {
    todo!()
}

fn main() {
    let _ = load(7, 1);
}
