use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", independent, positional)]
async fn insert(event: u64) -> Result<u64, String> {
    todo!("{event:?}")
}

async fn insert_all(_: &[u64]) -> Result<Vec<u64>, String> {
    todo!()
}

fn main() {}
