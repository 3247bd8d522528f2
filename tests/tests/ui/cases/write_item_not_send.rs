use collapse_runtime::write_collapser;

use std::cell::Cell;

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: Cell<u64>) -> u64 {
    event.get()
}

async fn insert_all(events: &[Cell<u64>]) -> Vec<u64> {
    events.iter().map(Cell::get).collect()
}

fn main() {}
