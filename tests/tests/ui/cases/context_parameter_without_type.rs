use collapse_runtime::request_collapser;

trait Connection {}

#[request_collapser(batch = async |ids| ids, positional, context(db), scope = global)]
async fn load<C: Connection>(db: Option<&std::sync::Arc<C>>, id: u64) -> u64 {
    let _ = db;
    id
}

fn main() {}
