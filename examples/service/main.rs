//! An axum service with collapsed reads, batched writes, metrics and live settings.
//!
//! This file starts and stops it. `app.rs` has the routes, and `events.rs` the writes.

mod app;
mod events;

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use collapse_examples::database::Database;
use collapse_runtime::settings::{self, Config};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{interval, timeout};
use tracing::{error, info, warn};

use self::app::App;

/// How long a shutdown waits for open requests, and then for queued events.
const GRACE: Duration = Duration::from_secs(10);

/// Serves a product catalogue on 127.0.0.1. SIGHUP reloads the settings; SIGTERM drains and exits.
#[derive(Parser)]
struct Args {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 3000)]
    port: u16,
    /// Use PostgreSQL, in the schema `collapse_service`
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// Keep the SQLite database here [default: in a temporary folder]
    #[arg(long, value_name = "FILE", conflicts_with = "database_url")]
    sqlite_file: Option<PathBuf>,
    /// A TOML file of settings for the collapser and the Flusher
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// How many events may wait to be written before more are refused
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    queue_capacity: usize,
    /// Let a request join a query for its product that is already running
    #[arg(long)]
    share_in_flight: bool,
}

#[tokio::main]
pub async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    tracing_subscriber::fmt().init();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let interrupted_twice = async {
        interrupt.recv().await;
        interrupt.recv().await
    };
    tokio::select! {
        served = serve(args) => served,
        _ = interrupted_twice => {
            warn!("interrupted again: events that are not written yet are lost");
            // The status that a shell gives a process that SIGINT killed.
            process::exit(130)
        }
    }
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let metrics = PrometheusBuilder::new().install_recorder()?;
    // Before the port opens: a signal with no handler would kill the process.
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // With these, a misspelt name in the settings is logged as soon as they are applied.
    settings::declare_functions([app::PRODUCT]);
    settings::declare_flushers([events::NAME]);
    if let Some(file) = &args.settings {
        apply_settings(file)?;
    }

    let folder = tempfile::tempdir()?;
    let database = match (&args.database_url, &args.sqlite_file) {
        (Some(url), _) => Database::postgres(url, "collapse_service").await?,
        (None, Some(file)) => Database::sqlite(file).await?,
        (None, None) => Database::sqlite(&folder.path().join("shop.db")).await?,
    };
    let events = events::writer(database.clone(), args.queue_capacity)?;
    let app = App::new(database.clone(), events.clone(), args.share_in_flight);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {}", args.port))?;
    info!("listening on http://{}", listener.local_addr()?);
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, app.router(metrics.clone()));
    let server = server.with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());

    let mut upkeep = interval(Duration::from_secs(5));
    loop {
        tokio::select! {
            // Without it, histogram samples pile up while nobody scrapes.
            _ = upkeep.tick() => metrics.run_upkeep(),
            _ = hangup.recv() => reload_settings(args.settings.as_deref()),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }

    // Requests first, since they may still add events.
    drop(stop);
    info!("finishing open requests");
    match timeout(GRACE, server).await {
        Ok(served) => served??,
        Err(_) => warn!("some requests are still open after {GRACE:?}"),
    }
    info!("writing queued events");
    events::shut_down(&events, GRACE).await?;
    _ = timeout(GRACE, database.close()).await;
    Ok(())
}

fn apply_settings(file: &Path) -> anyhow::Result<()> {
    let apply = || anyhow::Ok(toml::from_str::<Config>(&fs::read_to_string(file)?)?.apply()?);
    apply().with_context(|| format!("cannot use the settings in {}", file.display()))
}

fn reload_settings(file: Option<&Path>) {
    match file.map(apply_settings) {
        Some(Ok(())) => info!("settings reloaded"),
        Some(Err(error)) => error!("keeping the old settings: {error:#}"),
        None => warn!("nothing to reload: start with --settings FILE"),
    }
}
