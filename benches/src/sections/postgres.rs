//! Throughput on a real PostgreSQL server, with the catalogue of the examples.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, process};

use anyhow::{Context, Result};
use async_graphql::dataloader::{DataLoader, Loader};
use collapse_benches::contenders::Contender;
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets, figure};
use collapse_benches::sampling::{Series, interleave};
use collapse_benches::threads::Threads;
use collapse_examples::database::Database;
use collapse_examples::model::Product;
use collapse_examples::replay::{Timings, replay};
use collapse_examples::trace;
use collapse_runtime::{Settings, request_collapser, stats};
use collapse_sqlx::sql_collapser;

/// Few clients replay only the start of the trace, so that no run takes more than a second or two.
const MOST_CALLS_PER_CLIENT: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// The server for the PostgreSQL section, which makes a schema of its own and drops it.
    #[arg(long, global = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// The keys for the PostgreSQL section, one integer a line [default: seeded Zipf keys].
    #[arg(long, global = true, value_name = "FILE")]
    trace: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Direct,
    DirectWithAny,
    Attribute,
    /// With this `max_batch_size`.
    Fixed(usize),
    Derived,
    AsyncGraphql,
}

impl Way {
    const ALL: [Self; 9] = [
        Self::Direct,
        Self::DirectWithAny,
        Self::Attribute,
        Self::Fixed(64),
        Self::Fixed(128),
        Self::Fixed(256),
        Self::Fixed(500),
        Self::Derived,
        Self::AsyncGraphql,
    ];

    fn contender(self) -> Contender {
        match self {
            Self::Direct | Self::DirectWithAny => Contender::Direct,
            Self::Attribute | Self::Fixed(_) | Self::Derived => Contender::Attribute,
            Self::AsyncGraphql => Contender::AsyncGraphql,
        }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variant = match self {
            Self::Direct => ", `= $1`",
            Self::DirectWithAny => ", `= ANY($1)`",
            Self::Fixed(size) => &format!(", `max_batch_size = {size}`"),
            Self::Derived => return f.write_str("`#[sql_collapser]`"),
            Self::Attribute | Self::AsyncGraphql => "",
        };
        write!(f, "{}{variant}", self.contender())
    }
}

struct Run {
    timings: Timings,
    queries: u64,
    fallbacks: u64,
}

pub fn run(args: &Args, options: &Options) -> Result<()> {
    let url = args
        .database_url
        .as_deref()
        .context("the PostgreSQL section needs --database-url")?;
    let keys = trace::load(args.trace.as_deref())?;
    Settings::new().apply_as_defaults()?;
    let runtime = Threads::TwoWorkers.runtime()?;
    let schema = format!("collapse_benches_{}", process::id());
    let database = runtime.block_on(Database::postgres(url, &schema))?;

    let outcome = [1, 16, 512].into_iter().try_for_each(|clients| {
        let keys = &keys[..keys.len().min(clients * MOST_CALLS_PER_CLIENT)];
        report::heading(format_args!(
            "PostgreSQL: {} calls, {clients} at a time",
            keys.len()
        ));
        let is_relevant = |way| match way {
            // The two forms of the query differ only where most batches have one key.
            Way::DirectWithAny => clients == 1,
            Way::Fixed(_) => clients == 512,
            _ => true,
        };
        let ways = Way::ALL
            .into_iter()
            .filter(|way| is_relevant(*way) && options.includes(way.contender()));
        let all = interleave(ways, options.repetitions, |way| {
            runtime.block_on(measure(*way, &database, keys, clients.try_into()?))
        })?;
        print(clients, &all);
        Ok(())
    });
    outcome.and(runtime.block_on(database.discard()))
}

fn print(clients: usize, all: &[Series<Way, Run>]) {
    let find = |way| all.iter().find(|series| series.entry == way);
    let speed = |run: &Run| run.timings.calls_per_second();
    let row = |series: &Series<Way, Run>| {
        [
            series.entry.to_string(),
            series.of(speed).to_string(),
            find(Way::Direct)
                .map_or_else(String::new, |direct| series.over(direct, speed).to_string()),
            figure(series.of(|run| run.queries as f64).median()),
            figure(series.of(|run| run.timings.percentile_ms(50)).median()),
            figure(series.of(|run| run.timings.percentile_ms(99)).median()),
        ]
    };
    report::table(
        ["", "Calls/s", "÷ direct", "Queries", "p50 ms", "p99 ms"],
        all.iter().map(row),
    );
    report::fallbacks(all, |run| run.fallbacks);

    let ratio = |rival| Some(find(Way::Attribute)?.over(find(rival)?, speed));
    let mut targets = Targets::default();
    if let Some(ratio) = ratio(Way::AsyncGraphql) {
        targets.at_least(1.0, "Calls/s ÷ async-graphql", &ratio);
    }
    match (clients, ratio(Way::Direct)) {
        (1, Some(ratio)) => targets.at_least(0.97, "Calls/s ÷ direct", &ratio),
        (16, Some(ratio)) => targets.at_least(2.0, "Calls/s ÷ direct", &ratio),
        (512, Some(ratio)) => targets.at_least(30.0, "Calls/s ÷ direct", &ratio),
        _ => {}
    }
    let best_fixed = (all.iter().filter(|it| matches!(it.entry, Way::Fixed(_))))
        .max_by(|a, b| a.of(speed).median().total_cmp(&b.of(speed).median()));
    if let Some(ratio) = best_fixed.and_then(|best| ratio(best.entry)) {
        targets.at_least(0.95, "Calls/s ÷ the best fixed `max_batch_size`", &ratio);
    }
    let (rival, least, what) = match clients {
        1 => (Way::Direct, 0.95, "`#[sql_collapser]` ÷ direct"),
        _ => (
            Way::Attribute,
            0.85,
            "`#[sql_collapser]` ÷ the hand-written batch",
        ),
    };
    if let Some((ours, rival)) = find(Way::Derived).zip(find(rival)) {
        targets.at_least(least, what, &ours.over(rival, speed));
    }
    targets.print();
}

async fn measure(
    way: Way,
    database: &Database,
    keys: &[i64],
    clients: NonZeroUsize,
) -> Result<Run> {
    if let Way::Fixed(size) = way {
        Settings::new().max_batch_size(size).apply_to("fixed")?;
    }
    let catalog = Arc::new(Catalog {
        database: database.clone(),
        queries: AtomicU64::new(0),
    });
    let loader = Arc::new(DataLoader::new(Source(catalog.clone()), tokio::spawn));
    loader.enable_all_cache(false);
    // Beside a query, this branch and these counts cost nothing.
    let shared = catalog.clone();
    let look_up = move |id| {
        let (catalog, loader) = (shared.clone(), loader.clone());
        async move {
            match way {
                Way::Direct => Ok(catalog.one(id).await?),
                Way::DirectWithAny => Ok(catalog.many(&[id]).await?.remove(&id)),
                Way::Attribute => Ok(catalog.collapsed(id).await?),
                Way::Fixed(_) => Ok(catalog.fixed(id).await?),
                Way::Derived => Ok(catalog.derived(id).await?),
                Way::AsyncGraphql => loader.load_one(id).await,
            }
        }
    };
    let (derived_before, fallbacks_before) = (derived_queries(), fallbacks());
    let timings = replay(keys, clients, look_up).await?;
    Ok(Run {
        timings,
        queries: catalog.queries.load(Relaxed) + derived_queries() - derived_before,
        fallbacks: fallbacks() - fallbacks_before,
    })
}

/// The queries so far of [`Catalog::derived`], which has no batch function to count them in.
fn derived_queries() -> u64 {
    stats::function("derived").map_or(0, |it| {
        it.batches + it.restarts + it.resent_batches + it.fallbacks.total() + it.unbatched_calls
    })
}

/// The fallbacks so far of every function. A lone call runs the body too, but is not one.
fn fallbacks() -> u64 {
    let functions = stats::snapshot().functions;
    functions.iter().map(|it| it.fallbacks.total()).sum()
}

struct Catalog {
    database: Database,
    queries: AtomicU64,
}

impl Catalog {
    async fn one(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.queries.fetch_add(1, Relaxed);
        self.database.product(id).await
    }

    async fn many(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, Product>> {
        self.queries.fetch_add(1, Relaxed);
        self.database.products(ids).await
    }

    #[request_collapser(batch = "many")]
    async fn collapsed(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.one(id).await
    }

    #[request_collapser(batch = "many", name = "fixed")]
    async fn fixed(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.one(id).await
    }

    /// The query of [`Database::product`].
    #[sql_collapser(name = "derived")]
    async fn derived(&self, id: i64) -> sqlx::Result<Option<Product>> {
        let Database::Postgres(pool) = &self.database else {
            unreachable!("this section opens only PostgreSQL");
        };
        let row = sqlx::query_as("SELECT id, name, price_cents FROM products WHERE id = $1")
            .bind(id)
            .fetch_optional(pool)
            .await?;
        Ok(row.map(|(id, name, price_cents)| Product {
            id,
            name,
            price_cents,
        }))
    }
}

struct Source(Arc<Catalog>);

impl Loader<i64> for Source {
    type Value = Product;
    type Error = Arc<sqlx::Error>;

    async fn load(&self, ids: &[i64]) -> Result<HashMap<i64, Product>, Self::Error> {
        Ok(self.0.many(ids).await?)
    }
}
