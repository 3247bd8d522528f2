//! Concurrent clients insert into a table with a unique column, without the attribute and with it.
//! `service.rs` has the code to copy.

mod service;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::anyhow;
use clap::{Parser, value_parser};
use collapse_examples::accounts::rush::{Checked, Rush};
use collapse_examples::accounts::{Accounts, unless_taken};
use collapse_examples::database::POOL_SIZE;

use crate::service::Signups;

/// Signs up users without and with #[write_collapser], and checks the table after each run.
#[derive(Parser)]
struct Args {
    /// How many clients call at once
    #[arg(long, value_name = "N", default_value = "512")]
    clients: NonZeroUsize,
    /// How many calls in a hundred repeat an address
    #[arg(long, value_name = "PERCENT", default_value_t = 1, value_parser = value_parser!(u32).range(..=100))]
    duplicates: u32,
    /// How long each of the three runs lasts
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// Use PostgreSQL, in a schema made for this run [default: SQLite in a temporary folder]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Plain,
    Halving,
    Skipping,
}

const WAYS: [(Way, &str); 3] = [
    (Way::Plain, "without the attribute"),
    (Way::Halving, "with it"),
    (Way::Skipping, "with it and ON CONFLICT"),
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let folder = tempfile::tempdir()?;
    let accounts = if let Some(url) = &args.database_url {
        println!("PostgreSQL with a pool of {POOL_SIZE}");
        Accounts::postgres(
            url,
            &format!("collapse_signups_{:016x}", rand::random::<u64>()),
        )
        .await?
    } else {
        println!("SQLite with one connection");
        Accounts::sqlite(&folder.path().join("signups.db")).await?
    };
    let rush = Rush {
        clients: args.clients,
        duplicate_percent: args.duplicates,
        duration: Duration::from_secs(args.seconds),
    };

    let compared = tokio::select! {
        compared = compare(&accounts, rush) => compared,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    compared.and(accounts.discard().await)
}

async fn compare(accounts: &Accounts, rush: Rush) -> anyhow::Result<()> {
    let commits = match accounts.is_durable().await? {
        true => "durable commits",
        false => "commits that do NOT wait for the disk",
    };
    println!(
        "clients: {}, duplicates: {}%, {commits}\n",
        rush.clients, rush.duplicate_percent
    );
    println!(
        "{:24}   calls  taken statements  calls/s  ratio  p50 ms  p99 ms",
        ""
    );
    let mut plain_rate = None;
    for (way, name) in WAYS {
        let (
            Checked {
                timings,
                duplicates,
            },
            statements,
        ) = run(accounts, rush, way).await?;
        let (calls, rate) = (timings.calls(), timings.calls_per_second());
        let ratio = rate / *plain_rate.get_or_insert(rate);
        let [p50, p99] = [50, 99].map(|percent| timings.percentile_ms(percent));
        println!(
            "{name:24}{calls:8}{duplicates:7}{statements:11}{rate:9.0}{ratio:7.2}{p50:8.2}{p99:8.2}"
        );
    }
    println!("\nEvery id was checked against the table, and only duplicates were refused.");
    Ok(())
}

/// Also gives the number of statements that were sent.
async fn run(accounts: &Accounts, rush: Rush, way: Way) -> anyhow::Result<(Checked, u64)> {
    let signups = Arc::new(Signups {
        accounts: accounts.clone(),
        statements: AtomicU64::new(0),
    });
    let shared = Arc::clone(&signups);
    let sign_up = move |email: String| {
        let signups = Arc::clone(&shared);
        async move {
            let account = match way {
                Way::Plain => unless_taken(signups.plain(&email).await),
                Way::Halving => unless_taken(signups.halving(&email).await),
                Way::Skipping => signups.skipping(&email).await,
            };
            account.map(|account| account.map(|account| account.id))
        }
    };
    let checked = rush.run(accounts, sign_up).await?;
    Ok((checked, signups.statements.load(Relaxed)))
}
