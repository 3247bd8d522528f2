use collapse_runtime::write_collapser;

struct Event(u64);

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: &Event) -> u64 {
    event.0
}

async fn insert_all(events: &[Event]) -> Vec<u64> {
    events.iter().map(|event| event.0).collect()
}

fn main() {}
