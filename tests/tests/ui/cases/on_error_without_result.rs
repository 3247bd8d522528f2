use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", on_error = |error| error.kind())]
async fn load(id: u64) -> Option<String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Result<HashMap<u64, String>, std::io::Error> {
    todo!()
}

fn main() {
    let _ = load(1);
}
