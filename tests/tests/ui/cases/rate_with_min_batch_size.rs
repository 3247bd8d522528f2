use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", max_requests_per_second = 10, min_batch_size = 2)]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
