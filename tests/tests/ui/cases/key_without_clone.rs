use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[derive(PartialEq, Eq, Hash)]
struct Id(u64);

#[request_collapser(batch = "load_many")]
async fn load(id: Id) -> Option<String> {
    todo!("{}", id.0)
}

async fn load_many(_: Vec<Id>) -> HashMap<Id, String> {
    todo!()
}

fn main() {
    let _ = load(Id(1));
}
