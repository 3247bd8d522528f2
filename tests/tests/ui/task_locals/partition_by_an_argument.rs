use collapse_runtime::request_collapser;

tokio::task_local!(static TENANT: u64);

#[request_collapser(batch = async |ids| ids, positional, partition_by = id % 2)]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
