use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", positional, context(db: _), scope = global)]
async fn load<E>(db: E, id: u64) -> u64 {
    let _ = db;
    id
}

async fn load_many<E>(_: E, ids: &[u64]) -> Vec<u64> {
    ids.to_vec()
}

fn main() {}
