use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", context(columns), spawn)]
async fn load(columns: &[&str], id: u64) -> Option<String> {
    todo!("{columns:?} {id}")
}

async fn load_many(_: &[&str], _: &[u64]) -> Vec<(u64, String)> {
    todo!()
}

fn main() {
    let _ = load(&[], 1);
}
