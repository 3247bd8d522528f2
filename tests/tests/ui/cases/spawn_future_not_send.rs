use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many", spawn)]
async fn load(id: u64) -> Option<String> {
    todo!("{id}")
}

async fn load_many(_: &[u64]) -> Vec<(u64, String)> {
    let local = std::rc::Rc::new(1);
    std::future::ready(()).await;
    todo!("{local}")
}

fn main() {
    let _ = load(1);
}
