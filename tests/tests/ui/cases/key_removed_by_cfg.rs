use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many")]
async fn load(#[cfg(any())] id: u64) -> Option<String> {
    todo!()
}

fn main() {
    let _ = load();
}
