//! Dynamic batching of a sentence-embedding model, beside one pass for each text.

mod embedder;
mod load;
mod model;
#[cfg(test)]
mod tests;
mod texts;

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::ensure;
use clap::Parser;
use collapse_runtime::Settings;

use crate::embedder::{BUCKET_TOKENS, EMBED, Embedder};
use crate::load::{Run, Sample, Way};
use crate::model::{DEFAULT_MODEL, Model};

/// Embeds texts with and without batching, checks that the vectors are equal, and prints the cost.
#[derive(Parser)]
struct Options {
    /// A BERT sentence model with mean pooling: its name on huggingface.co, or a folder.
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = DEFAULT_MODEL)]
    model: String,
    /// Tasks that each embed one text after another.
    #[arg(long, value_name = "N", default_value = "64")]
    clients: NonZeroUsize,
    /// Texts in each run.
    #[arg(long, value_name = "N", default_value = "256")]
    texts: NonZeroUsize,
    /// How many times each way is measured.
    #[arg(long, value_name = "N", default_value = "5")]
    rounds: NonZeroUsize,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    // A pass for each core does more work than one pass spread over all of them. Only this variable
    // keeps candle from spreading it, and rayon's own pool is then sized by hand.
    ensure!(
        std::env::var("RAYON_NUM_THREADS").is_ok_and(|threads| threads == "1"),
        "set RAYON_NUM_THREADS=1, so that each pass of the model keeps to one thread"
    );
    let cores = std::thread::available_parallelism()?.get();
    rayon::ThreadPoolBuilder::new()
        .num_threads(cores)
        .build_global()?;
    demonstrate(&options, cores).await
}

async fn demonstrate(options: &Options, cores: usize) -> anyhow::Result<()> {
    let settings = || Settings::new().max_concurrent_batches(cores);
    // The comparison needs every text served, however slow the machine is.
    settings().max_wait_ms(600_000).apply_to(EMBED)?;

    println!("Loading {}", options.model);
    let model = Arc::new(Model::load(&options.model).await?);
    let bucketed = Embedder::new(&model, cores, BUCKET_TOKENS);
    let ways = [
        ("semaphore", Way::Semaphore(bucketed.clone())),
        ("attribute", Way::Attribute(bucketed)),
        (
            "no buckets",
            Way::Attribute(Embedder::new(&model, cores, usize::MAX)),
        ),
    ];

    let samples = |words| load::samples(&model, &texts::distinct(options.texts.get(), words));
    println!("\nShort texts: 3 to 8 words");
    compare(&ways, &samples(3..=8)?, options).await?;
    println!("\nMixed texts: 3 to 48 words");
    let mixed = samples(3..=48)?;
    compare(&ways, &mixed, options).await?;

    println!("\nThe mixed texts all at once, with max_wait_ms = 250");
    settings().max_wait_ms(250).apply_to(EMBED)?;
    for (name, way) in &ways[..2] {
        let Run {
            served,
            shed,
            longest_wait,
            ..
        } = load::run(way, &mixed, mixed.len()).await?;
        println!("{name:<10} {served} served, {shed} shed, longest wait {longest_wait:.0?}");
    }
    println!("\nEvery vector equals its unbatched one.");
    Ok(())
}

/// The ways take turns, and each is compared with the first one's run in the same round, so that
/// both met the same noise.
async fn compare(
    ways: &[(&str, Way)],
    samples: &Arc<[Sample]>,
    options: &Options,
) -> anyhow::Result<()> {
    let mut runs: Vec<Vec<Run>> = ways.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds.get() {
        for ((name, way), runs) in ways.iter().zip(&mut runs) {
            let run = load::run(way, samples, options.clients.get()).await?;
            ensure!(
                run.shed == 0,
                "{name} shed {} texts: try fewer --clients",
                run.shed
            );
            runs.push(run);
        }
    }

    println!("            texts/pass  texts/s  CPU ms/text  speed-up  by CPU time");
    let texts = samples.len() as f64;
    for ((name, _), own) in ways.iter().zip(&runs) {
        let median = |of: &dyn Fn(&Run, &Run) -> f64| {
            let mut values: Vec<f64> = own
                .iter()
                .zip(&runs[0])
                .map(|(run, base)| of(run, base))
                .collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        println!(
            "{name:<10} {:>11.1} {:>8.0} {:>12.2} {:>9.2} {:>12.2}",
            median(&|run, _| texts / run.passes as f64),
            median(&|run, _| texts / run.wall.as_secs_f64()),
            median(&|run, _| run.cpu.as_secs_f64() * 1e3 / texts),
            median(&|run, base| base.wall.div_duration_f64(run.wall)),
            median(&|run, base| base.cpu.div_duration_f64(run.cpu)),
        );
    }
    Ok(())
}
