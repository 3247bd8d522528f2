use collapse_runtime::write_collapser;

#[write_collapser(batch = "insert_all", unique_by = event, row_key = |row| *row, on_missing = || 0)]
async fn insert(event: u64) -> u64 {
    todo!("{event:?}")
}

async fn insert_all(_: &[u64]) -> Vec<u64> {
    todo!()
}

fn main() {}
