use collapse_runtime::request_collapser;

#[derive(Clone)]
struct User {
    id: u64,
    name: String,
}

#[request_collapser(batch = "load_many")]
async fn load(id: u64) -> Option<User> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Result<Vec<User>, String> {
    todo!()
}

fn main() {
    let _ = load(1);
}
