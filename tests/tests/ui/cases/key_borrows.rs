use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Filter<'a>(&'a str);

#[request_collapser(batch = "load_many")]
async fn load(filter: Filter<'_>) -> Option<String> {
    todo!("{}", filter.0)
}

async fn load_many(_: &[String]) -> HashMap<String, String> {
    todo!()
}

fn main() {
    let _ = load(Filter(""));
}
