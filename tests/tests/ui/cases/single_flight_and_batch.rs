use collapse_runtime::request_collapser;

#[request_collapser(single_flight, batch = "load_many")]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
