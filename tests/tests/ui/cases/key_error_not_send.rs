use collapse_runtime::request_collapser;

type Error = Box<dyn std::error::Error>;

#[request_collapser(batch = "load_many", positional)]
async fn load(id: u64) -> Result<String, Error> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<Result<String, Error>> {
    todo!()
}

fn main() {
    let _ = load(1);
}
