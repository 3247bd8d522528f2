use collapse_runtime::request_collapser;

struct Request(u64);

tokio::task_local!(static REQUEST: Request);

#[request_collapser(batch = async |ids| ids, positional, spawn, task_locals(same(REQUEST, |it| it.0)))]
async fn load(id: u64) -> u64 {
    id
}

fn main() {}
