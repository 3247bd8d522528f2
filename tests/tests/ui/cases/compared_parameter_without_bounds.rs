use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", positional, key = id)]
async fn load<T>(tenant: &T, id: u64) -> u64 {
    let _ = tenant;
    id
}

async fn load_many<T>(_: &T, ids: &[u64]) -> Vec<u64> {
    ids.to_vec()
}

fn main() {}
