use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", unique_by = event, positional)]
async fn insert(event: f64) -> u64 {
    todo!("{event:?}")
}

async fn insert_all(_: &[f64]) -> Vec<u64> {
    todo!()
}

fn main() {}
