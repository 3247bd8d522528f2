use collapse_runtime::write_collapser;

#[derive(Clone)]
struct Pool(u64);

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(pool: &Pool, event: u64) -> u64 {
    pool.0 + event
}

async fn insert_all(pool: &Pool, events: &[u64]) -> Vec<u64> {
    vec![pool.0; events.len()]
}

fn main() {}
