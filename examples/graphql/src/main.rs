//! One GraphQL schema resolved three ways: directly, with DataLoader, and with the attribute.

mod database;
mod report;
mod schema;
mod sources;
#[cfg(test)]
mod tests;
mod workload;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use clap::Parser;

use crate::database::{CUSTOMERS, Database};
use crate::schema::{Server, server};
use crate::sources::{Collapsed, Direct, Loaders};
use crate::workload::Workload;

/// Resolves one GraphQL schema three ways, checks that the answers are equal, and prints the cost.
#[derive(Parser)]
struct Options {
    /// PostgreSQL, without TLS, in place of SQLite. Only temporary tables are made.
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// How many times each way is measured.
    #[arg(long, value_name = "N", default_value = "15")]
    rounds: NonZeroUsize,
    /// How long DataLoader gathers keys. The default is its own.
    #[arg(long, value_name = "N", default_value_t = 1)]
    delay_ms: u64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let db = Arc::new(Database::open(options.database_url.as_deref()).await?);
    let ways = ways(&db, Duration::from_millis(options.delay_ms));
    for workload in [Workload::one_large(CUSTOMERS), Workload::many_small(256)] {
        compare(&workload, &ways, &db, options.rounds.get()).await?;
    }
    println!(
        "\nAll answers are equal. `most` and `one-key` are of the worst round; the rest are medians."
    );
    Ok(())
}

type Ways = [(&'static str, Server); 3];

fn ways(db: &Arc<Database>, delay: Duration) -> Ways {
    [
        ("direct", server(db, Direct { db: db.clone() })),
        ("DataLoader", server(db, Loaders::new(db, delay))),
        ("attribute", server(db, Collapsed { db: db.clone() })),
    ]
}

async fn compare(
    workload: &Workload,
    ways: &Ways,
    db: &Database,
    rounds: usize,
) -> anyhow::Result<()> {
    report::print_heading(&workload.title, workload.ideal_queries(db).await?);
    let [(_, direct), ..] = ways;
    let (expected, _) = workload.run(direct, db).await?;

    let mut costs = [Vec::new(), Vec::new(), Vec::new()];
    for round in 0..rounds {
        // A run inherits the heap of the one before, so the order changes in each round.
        for way in if round % 2 == 0 { [0, 1, 2] } else { [0, 2, 1] } {
            let (name, server) = &ways[way];
            let (answers, cost) = workload.run(server, db).await?;
            ensure!(answers == expected, "{name} gave a different answer");
            costs[way].push(cost);
        }
    }

    let [_, dataloader, _] = &costs;
    for ((name, _), costs) in ways.iter().zip(&costs) {
        report::print_row(name, costs, dataloader);
    }
    Ok(())
}
