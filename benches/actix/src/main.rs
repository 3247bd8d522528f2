//! What a runtime for each worker, as in actix-web, costs in batch size. Prints Markdown.
//!
//! `cargo run --release --manifest-path benches/actix/Cargo.toml`

mod load;
mod server;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use collapse_runtime::stats::{self, FunctionStats};

use crate::server::{CallsOn, NAME, Server};

const REQUESTS_PER_SECOND: [u32; 2] = [1_000, 10_000];
const DURATION: Duration = Duration::from_secs(5);
const SETUPS: [(usize, CallsOn); 5] = [
    (1, CallsOn::Worker),
    (2, CallsOn::Worker),
    (8, CallsOn::Worker),
    (8, CallsOn::WorkerWithWindow { ms: 10 }),
    (8, CallsOn::SharedRuntime),
];

fn main() -> Result<()> {
    println!(
        "| Workers | Calls run | Requests/s | Queries/s | Keys in a query | p50 ms | p99 ms |"
    );
    println!("|--:|---|--:|--:|--:|--:|--:|");
    for rate in REQUESTS_PER_SECOND {
        for (workers, calls) in SETUPS {
            measure(workers, calls, rate)?;
        }
    }
    Ok(())
}

fn measure(workers: usize, calls: CallsOn, rate: u32) -> Result<()> {
    let server = Server::start(workers, calls)?;
    // A lone call's body is a query too.
    let queries =
        |stats: &FunctionStats| stats.batches + stats.unbatched_calls + stats.fallbacks.total();
    let queries_before = stats::function(NAME).as_ref().map_or(0, queries);
    let load = load::run(server.address, rate, DURATION)?;
    server.stop();

    let stats = stats::function(NAME).context("no request reached the function")?;
    ensure!(stats.failed_batches == 0, "a batch failed: {stats}");
    // No two requests have the same key.
    let keys = load.latencies.len() as f64;
    let queries = (queries(&stats) - queries_before) as f64;
    let seconds = load.elapsed.as_secs_f64();
    println!(
        "| {workers} | {calls} | {:.0} | {:.0} | {:.1} | {:.1} | {:.1} |",
        keys / seconds,
        queries / seconds,
        keys / queries,
        load.percentile_ms(50),
        load.percentile_ms(99),
    );
    Ok(())
}
