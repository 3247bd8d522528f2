use collapse_runtime::request_collapser;

mod tenant {
    tokio::task_local!(pub static CURRENT: u64);
}

mod user {
    tokio::task_local!(pub static CURRENT: u64);
}

#[request_collapser(batch = async |ids| ids, positional, task_locals(same(tenant::CURRENT)))]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
