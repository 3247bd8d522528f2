use collapse_runtime::request_collapser;

#[request_collapser(batch = "load_many")]
struct Users;

fn main() {
    let _ = Users;
}
