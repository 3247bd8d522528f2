use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", split_if = |_| true, independent, positional)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(events: &[u64]) -> Vec<u64> {
    events.to_vec()
}

fn main() {}
