use collapse_runtime::request_collapser;

tokio::task_local!(static TENANT: u64);

#[request_collapser(batch = async |ids| ids, positional)]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
