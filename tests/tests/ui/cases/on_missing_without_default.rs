use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[derive(Clone)]
struct User;

#[request_collapser(batch = "load_many", on_missing = default)]
async fn load(id: u64) -> User {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> HashMap<u64, User> {
    todo!()
}

fn main() {
    let _ = load(1);
}
