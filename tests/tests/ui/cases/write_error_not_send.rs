use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", on_error = |error| error.to_string(), independent, positional, split_if = |_| false)]
async fn insert(event: u64) -> Result<u64, String> {
    Ok(event)
}

async fn insert_all(events: &[u64]) -> Result<Vec<u64>, Box<dyn std::error::Error>> {
    Ok(events.to_vec())
}

fn main() {}
