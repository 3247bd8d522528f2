#![deny(deprecated)]

use std::collections::HashMap;

use collapse_runtime::request_collapser;

#[derive(Clone)]
struct Users(&'static str);

impl Users {
    #[request_collapser(batch = "load_many")]
    async fn load(&self, id: u64) -> Option<String> {
        todo!("{id}")
    }

    async fn load_many(&self, _: &[u64]) -> HashMap<u64, String> {
        todo!()
    }
}

fn main() {
    let _ = Users("url").load(1);
}
