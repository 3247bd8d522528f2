use collapse_runtime::request_collapser;

struct Request;

tokio::task_local!(static REQUEST: Request);

#[request_collapser(batch = async |ids| ids, positional, task_locals(same(REQUEST)))]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
