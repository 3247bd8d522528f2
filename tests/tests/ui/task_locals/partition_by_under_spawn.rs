use collapse_runtime::request_collapser;

tokio::task_local!(static TENANT: u64);

#[request_collapser(batch = async |ids| ids, positional, spawn, partition_by = TENANT.get())]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
