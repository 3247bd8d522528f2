use collapse_runtime::write_collapser;

use std::rc::Rc;

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: u64) -> Rc<u64> {
    Rc::new(event)
}

async fn insert_all(events: &[u64]) -> Vec<Rc<u64>> {
    events.iter().copied().map(Rc::new).collect()
}

fn main() {}
