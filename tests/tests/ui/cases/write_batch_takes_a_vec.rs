use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(events: Vec<u64>) -> Vec<u64> {
    events
}

fn main() {}
