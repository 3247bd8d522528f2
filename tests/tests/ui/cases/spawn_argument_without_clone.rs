use collapse_runtime::request_collapser;

struct Pool;

#[request_collapser(batch = "load_many", context(pool), spawn)]
async fn load(pool: &Pool, id: u64) -> Option<String> {
    todo!("{pool:p} {id}")
}

async fn load_many(_: &Pool, _: &[u64]) -> Vec<(u64, String)> {
    todo!()
}

fn main() {
    let _ = load(&Pool, 1);
}
