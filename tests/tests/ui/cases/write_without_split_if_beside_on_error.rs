use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", independent, on_error = |error| error.to_string())]
async fn insert(event: u64) -> Result<(), String> {
    todo!("{event:?}")
}

async fn insert_all(_: &[u64]) -> std::io::Result<()> {
    todo!()
}

fn main() {}
