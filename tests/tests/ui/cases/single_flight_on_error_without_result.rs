use collapse_runtime::request_collapser;

#[request_collapser(single_flight, on_error = |_| todo!())]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
