use collapse_runtime::write_collapser;

use std::collections::BTreeMap;

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(events: &[u64]) -> BTreeMap<u64, u64> {
    events.iter().map(|event| (*event, 0)).collect()
}

fn main() {}
