use std::collections::HashMap;

use collapse_runtime::request_collapser;

const WAIT: std::time::Duration = std::time::Duration::from_millis(100);

#[request_collapser(batch = "load_many", max_wait_ms = WAIT)]
async fn load(id: u64) -> Option<String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> HashMap<u64, String> {
    todo!()
}

fn main() {
    let _ = load(1);
}
