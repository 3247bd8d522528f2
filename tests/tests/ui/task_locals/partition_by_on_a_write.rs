use collapse_runtime::write_collapser;

tokio::task_local!(static TENANT: u64);

#[write_collapser(batch = async |_| (), partition_by = TENANT.get())]
async fn save(id: u64) {
    println!("{id}");
}

fn main() {}
