use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", positional, match_by = |id| id % 10)]
async fn load(id: u64) -> Option<String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<String> {
    todo!()
}

fn main() {
    let _ = load(1);
}
