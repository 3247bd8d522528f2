use collapse_runtime::request_collapser;

#[derive(Clone)]
struct User {
    id: u64,
    name: String,
}

#[request_collapser(batch = "load_many", row_key = |row| row.id)]
async fn load(id: u64) -> Option<User> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> User {
    todo!()
}

fn main() {
    let _ = load(1);
}
