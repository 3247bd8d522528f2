use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many")]
async fn load(id: u64) -> Result<String, String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<(u64, Result<String, u16>)> {
    todo!()
}

fn main() {
    let _ = load(1);
}
