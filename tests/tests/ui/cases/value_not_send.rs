use std::collections::HashMap;
use std::rc::Rc;

use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many")]
async fn load(id: u64) -> Option<Rc<str>> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> HashMap<u64, Rc<str>> {
    todo!()
}

fn main() {
    let _ = load(1);
}
