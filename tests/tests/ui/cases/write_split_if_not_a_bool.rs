use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", split_if = |error| error.len(), independent, positional)]
async fn insert(event: u64) -> Result<u64, String> {
    Ok(event)
}

async fn insert_all(events: &[u64]) -> Result<Vec<u64>, String> {
    Ok(events.to_vec())
}

fn main() {}
