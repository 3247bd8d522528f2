use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", on_timeout = "busy".to_owned())]
async fn load(id: u64) -> Result<String, String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<(u64, String)> {
    todo!()
}

fn main() {
    let _ = load(1);
}
