//! A load generator for the `service` example that checks every answer.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use collapse_examples::model::Product;
use collapse_examples::replay::replay;
use collapse_examples::trace;
use reqwest::{Client, StatusCode};

/// Requests each key of a trace once from a service on 127.0.0.1, and fails on a wrong answer.
#[derive(Parser)]
struct Args {
    /// The port of the service, or of its load balancer
    #[arg(long, value_name = "N")]
    port: u16,
    /// How many requests are open at once
    #[arg(long, value_name = "N", default_value = "256")]
    clients: NonZeroUsize,
    /// The keys to ask for, one integer a line [default: 50,000 seeded Zipf keys]
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Give up after this long
    #[arg(long, value_name = "N", default_value_t = 120)]
    max_seconds: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let keys = trace::load(args.trace.as_deref())?;
    let client = Client::builder().no_proxy().build()?;

    let replay = replay(&keys, args.clients, move |id| {
        get_product(client.clone(), args.port, id)
    });
    let timings = tokio::time::timeout(Duration::from_secs(args.max_seconds), replay).await;
    let timings = timings.with_context(|| format!("not done after {} s", args.max_seconds))??;

    println!(
        "{} requests, {:.0} a second",
        timings.calls(),
        timings.calls_per_second()
    );
    Ok(())
}

async fn get_product(client: Client, port: u16, id: i64) -> reqwest::Result<Option<Product>> {
    let response = client
        .get(format!("http://127.0.0.1:{port}/products/{id}"))
        .send()
        .await?;
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    response.error_for_status()?.json().await.map(Some)
}
