use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many")]
async fn load(id: u64) -> Option<String> {
    todo!("{id}")
}

fn load_many(_: &[u64]) -> HashMap<u64, String> {
    todo!()
}

fn main() {
    let _ = load(1);
}
