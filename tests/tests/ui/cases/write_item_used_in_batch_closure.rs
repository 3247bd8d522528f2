use collapse_runtime::write_collapser;

#[write_collapser(batch = |events| insert_all(events, event), independent, positional)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(events: &[u64], first: u64) -> Vec<u64> {
    vec![first; events.len()]
}

fn main() {}
