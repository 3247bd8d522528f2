use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", independent, positional, split_if = |_| false)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(events: &[u64]) -> Result<Vec<u64>, String> {
    Ok(events.to_vec())
}

fn main() {}
