use collapse_runtime::request_collapser;

#[derive(Clone, PartialEq, Eq)]
struct Id(u64);

#[request_collapser(batch = "load_many", positional)]
async fn load(id: Id) -> Option<String> {
    todo!("{}", id.0)
}

async fn load_many(_: Vec<Id>) -> Vec<String> {
    todo!()
}

fn main() {
    let _ = load(Id(1));
}
