use collapse_runtime::write_collapser;

struct Event;

impl Event {
    #[write_collapser(batch = "Self::save_all", item = self, independent)]
    async fn save(&self, _table: &str) {}
}

fn main() {}
