use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", item = id)]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
