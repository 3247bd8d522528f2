use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", row_key = |row| row.0)]
async fn load(id: f64) -> Option<(f64, String)> {
    todo!("{id}")
}

async fn load_many(_: &[f64]) -> Vec<(f64, String)> {
    todo!()
}

fn main() {
    let _ = load(1.0);
}
