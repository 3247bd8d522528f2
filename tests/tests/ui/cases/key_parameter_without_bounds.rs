use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", positional)]
async fn load<K>(id: K) -> u64 {
    let _ = id;
    0
}

async fn load_many<K>(ids: &[K]) -> Vec<u64> {
    vec![0; ids.len()]
}

fn main() {}
