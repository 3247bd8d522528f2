use collapse_runtime::write_collapser;

struct Events(u64);

impl Events {
    #[write_collapser(batch = "insert_all", independent, positional)]
    async fn insert(&self, event: u64) -> u64 {
        self.0 + event
    }

    async fn insert_all(&self, events: &[u64]) -> Vec<u64> {
        events.to_vec()
    }
}

fn main() {}
