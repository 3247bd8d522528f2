use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all")]
async fn insert() -> u64 {
    0
}

async fn insert_all(events: &[u64]) -> Vec<u64> {
    events.to_vec()
}

fn main() {}
