use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", on_error = String::clone, split_if = |error| error.len())]
async fn load(id: u64) -> Result<u64, String> {
    Ok(id)
}

async fn load_many(ids: &[u64]) -> Result<Vec<(u64, u64)>, String> {
    Ok(ids.iter().map(|id| (*id, *id)).collect())
}

fn main() {}
