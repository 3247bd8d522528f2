use collapse_runtime::request_collapser;

#[request_collapser(single_flight, max_batch_size = 1)]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
