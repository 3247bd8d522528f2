use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use collapse_runtime::request_collapser;

#[derive(Default)]
struct Users {
    queries: AtomicUsize,
}

impl Users {
    #[request_collapser(batch = "name_of_many", max_wait_ms = 500)]
    async fn name_of(&self, id: u64) -> Option<String> {
        self.queries.fetch_add(1, Relaxed); // SELECT .. WHERE id = $1
        Some(format!("user {id}"))
    }

    async fn name_of_many(&self, ids: &[u64]) -> HashMap<u64, String> {
        self.queries.fetch_add(1, Relaxed); // SELECT .. WHERE id = ANY($1)
        ids.iter().map(|id| (*id, format!("user {id}"))).collect()
    }
}

#[tokio::main]
async fn main() {
    let users = Users::default();
    let names = tokio::join!(users.name_of(1), users.name_of(2), users.name_of(1));

    assert_eq!(names.1.as_deref(), Some("user 2"));
    assert_eq!(users.queries.load(Relaxed), 1);
    println!("three calls, one query: {names:?}");
}
