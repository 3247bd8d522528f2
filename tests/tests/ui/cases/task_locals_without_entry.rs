use collapse_runtime::request_collapser;

#[request_collapser(batch = async |ids| ids, positional, task_locals(TENANT))]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
