use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", verify)]
async fn load(id: u64) -> Option<String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<(u64, String)> {
    todo!()
}

fn main() {
    let _ = load(1);
}
