use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", independent)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(_: &[u64]) {}

fn main() {}
