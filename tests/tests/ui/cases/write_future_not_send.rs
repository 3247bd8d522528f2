use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: u64) -> u64 {
    event
}

async fn insert_all(events: &[u64]) -> Vec<u64> {
    let shared = std::rc::Rc::new(0);
    async {}.await;
    vec![*shared; events.len()]
}

fn main() {}
