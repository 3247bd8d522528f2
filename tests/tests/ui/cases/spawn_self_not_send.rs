use collapse_runtime::request_collapser;

#[derive(Clone, Default)]
struct Client(std::rc::Rc<()>);

impl Client {
    #[request_collapser(batch = "load_many", scope = global, spawn)]
    async fn load(&self, id: u64) -> Option<String> {
        todo!("{id}")
    }

    async fn load_many(&self, _: &[u64]) -> Vec<(u64, String)> {
        todo!()
    }
}

fn main() {
    let _ = Client::default().load(1);
}
