use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", split_if = |error| error.is_empty())]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
