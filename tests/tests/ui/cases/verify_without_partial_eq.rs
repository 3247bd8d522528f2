use collapse_runtime::request_collapser;

#[derive(Clone)]
struct User;

#[request_collapser(batch = "load_many", verify = 100)]
async fn load(id: u64) -> Option<User> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<(u64, User)> {
    todo!()
}

fn main() {
    let _ = load(1);
}
