use collapse_runtime::request_collapser;

trait Users {
    #[request_collapser(batch = "load_many")]
    async fn load(&self, id: u64) -> Option<String>;
}

fn main() {}
