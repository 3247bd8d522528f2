use std::collections::HashMap;

use collapse_runtime::request_collapser;

struct Transaction;

#[request_collapser(batch = "load_many", context(_tx))]
async fn load(_tx: &mut Transaction, id: u64) -> Option<String> {
    todo!("{id}")
}

async fn load_many(_: &mut Transaction, _: &[u64]) -> HashMap<u64, String> {
    todo!()
}

fn main() {
    let _ = load(&mut Transaction, 1);
}
