use std::collections::HashMap;

use collapse_runtime::request_collapser;

struct User;

#[request_collapser(batch = "load_many")]
async fn load(id: u64) -> Result<Option<User>, String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> HashMap<u64, User> {
    todo!()
}

fn main() {
    let _ = load(1);
}
