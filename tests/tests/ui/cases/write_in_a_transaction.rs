use collapse_runtime::write_collapser;

struct Transaction;

#[write_collapser(batch = "insert_all", context(transaction))]
async fn insert(transaction: &mut Transaction, event: u64) -> u64 {
    let _ = transaction;
    event
}

async fn insert_all(events: &[u64]) -> Vec<u64> {
    events.to_vec()
}

fn main() {}
