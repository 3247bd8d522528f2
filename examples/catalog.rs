//! Concurrent clients query a product catalogue, first without the attribute, then with it.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::anyhow;
use clap::Parser;
use collapse_examples::database::{Database, POOL_SIZE};
use collapse_examples::model::{PRODUCT_IDS, Product};
use collapse_examples::replay::{Timings, replay};
use collapse_examples::trace;
use collapse_runtime::request_collapser;

struct Catalog {
    database: Database,
    queries: AtomicU64,
}

impl Catalog {
    /// Before: one query for each call.
    async fn plain_product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.queries.fetch_add(1, Relaxed);
        self.database.product(id).await
    }

    /// After: the same signature and body. Concurrent calls become a few calls of `products`.
    #[request_collapser(batch = "products")]
    async fn product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.queries.fetch_add(1, Relaxed);
        self.database.product(id).await
    }

    async fn products(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, Product>> {
        self.queries.fetch_add(1, Relaxed);
        self.database.products(ids).await
    }
}

/// Queries a product catalogue without and with #[request_collapser], and checks every answer.
#[derive(Parser)]
struct Args {
    /// How many clients call at once
    #[arg(long, value_name = "N", default_value = "512")]
    clients: NonZeroUsize,
    /// Use PostgreSQL, in a schema made for this run [default: SQLite in a temporary folder]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// The keys to ask for, one integer a line [default: 50,000 seeded Zipf keys]
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let keys = trace::load(args.trace.as_deref())?;
    let folder = tempfile::tempdir()?;
    let schema = format!("collapse_catalog_{:016x}", rand::random::<u64>());
    let (engine, database) = match &args.database_url {
        Some(url) => ("PostgreSQL", Database::postgres(url, &schema).await?),
        None => (
            "SQLite",
            Database::sqlite(&folder.path().join("catalog.db")).await?,
        ),
    };

    let (products, clients) = (PRODUCT_IDS.end, args.clients);
    println!("{engine}: {products} products, a pool of {POOL_SIZE}, {clients} clients");
    let unknown = keys.iter().filter(|id| !PRODUCT_IDS.contains(id)).count();
    if unknown > 0 {
        println!(
            "{unknown} of {} calls ask for a product that does not exist",
            keys.len()
        );
    }

    // However the comparison ends, the database is left as it was found.
    let outcome = tokio::select! {
        outcome = compare(&database, &keys, clients) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    outcome.and(database.discard().await)
}

async fn compare(database: &Database, keys: &[i64], clients: NonZeroUsize) -> anyhow::Result<()> {
    eprintln!("[1/2] without the attribute");
    let plain = run(database, keys, clients, false).await?;
    eprintln!("[2/2] with #[request_collapser]");
    let collapsed = run(database, keys, clients, true).await?;

    println!("\n{:8}{:>12}{:>12}", "", "without", "with");
    let row = |name: &str, decimals: usize, figure: fn(&Run) -> f64| {
        let (without, with) = (figure(&plain), figure(&collapsed));
        let change = match with / without {
            ratio if ratio > 1.0 => format!("   {ratio:.1}x higher"),
            ratio if ratio < 1.0 => format!("   {:.1}x lower", ratio.recip()),
            _ => String::new(),
        };
        println!("{name:8}{without:>12.decimals$}{with:>12.decimals$}{change}");
    };
    row("calls", 0, |run| run.timings.calls() as f64);
    row("queries", 0, |run| run.queries as f64);
    row("calls/s", 0, |run| run.timings.calls_per_second());
    row("p50 ms", 2, |run| run.timings.percentile_ms(50));
    row("p99 ms", 2, |run| run.timings.percentile_ms(99));
    println!("\nEvery answer was checked and is right.");
    Ok(())
}

struct Run {
    timings: Timings,
    queries: u64,
}

async fn run(
    database: &Database,
    keys: &[i64],
    clients: NonZeroUsize,
    collapse: bool,
) -> anyhow::Result<Run> {
    let catalog = Arc::new(Catalog {
        database: database.clone(),
        queries: AtomicU64::new(0),
    });
    let shared = Arc::clone(&catalog);
    let timings = replay(keys, clients, move |id| {
        let catalog = Arc::clone(&shared);
        async move {
            if collapse {
                catalog.product(id).await
            } else {
                catalog.plain_product(id).await
            }
        }
    })
    .await?;
    let queries = catalog.queries.load(Relaxed);
    Ok(Run { timings, queries })
}
