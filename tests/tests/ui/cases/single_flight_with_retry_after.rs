use collapse_runtime::request_collapser;

#[request_collapser(single_flight, retry_after = |_| None)]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
