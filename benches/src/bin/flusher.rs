//! CPU per item of the Flusher, and of the two usual ways to batch a tokio channel.
//!
//! `cargo run --release --manifest-path benches/Cargo.toml --bin flusher`
//!
//! Many producers push integers as fast as they can, and the handler only adds them up, so that the
//! queue is all there is to measure. Every contender has the same capacity and batch size.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use collapse_runtime::{Batch, Flusher};
use cpu_time::ProcessTime;
use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

const CAPACITY: usize = 10_000;
const BATCH_SIZE: usize = 500;
const WINDOW: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Parser)]
struct Load {
    /// Tasks that push.
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u64).range(1..))]
    producers: u64,
    /// Items that each of them pushes.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    items: u64,
    /// Runs of each contender, taken in turn.
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u64).range(1..))]
    repetitions: u64,
}

#[derive(Clone, Copy)]
enum Contender {
    Flusher,
    RecvMany,
    ChunksTimeout,
}

const CONTENDERS: [(&str, Contender); 3] = [
    ("Flusher", Contender::Flusher),
    ("mpsc + recv_many", Contender::RecvMany),
    ("mpsc + chunks_timeout", Contender::ChunksTimeout),
];

/// The handler.
#[derive(Default)]
struct Tally {
    sum: AtomicU64,
    batches: AtomicU64,
}

impl Tally {
    fn add(&self, batch: &[u64]) {
        self.sum.fetch_add(batch.iter().sum(), Relaxed);
        self.batches.fetch_add(1, Relaxed);
    }
}

struct Run {
    cpu_ns_per_item: f64,
    batch_size: f64,
}

fn main() -> Result<()> {
    let load = Load::parse();
    let one_thread = runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    compare("current-thread runtime", &one_thread, load)?;
    let all_cores = runtime::Builder::new_multi_thread().enable_time().build()?;
    let title = format!("{} worker threads", all_cores.metrics().num_workers());
    compare(&title, &all_cores, load)
}

fn compare(title: &str, runtime: &Runtime, load: Load) -> Result<()> {
    let mut runs: [Vec<Run>; CONTENDERS.len()] = Default::default();
    for _ in 0..load.repetitions {
        for (runs, (_, contender)) in runs.iter_mut().zip(CONTENDERS) {
            runs.push(runtime.block_on(measure(contender, load))?);
        }
    }

    println!(
        "\n{title}, {} producers, medians of {}",
        load.producers, load.repetitions
    );
    println!(
        "{:<22} {:>12} {:>11} {:>15}",
        "", "CPU ns/item", "batch size", "Flusher / this"
    );
    for (these, (name, _)) in runs.iter().zip(CONTENDERS) {
        let cpu = median(these.iter().map(|run| run.cpu_ns_per_item));
        let batch_size = median(these.iter().map(|run| run.batch_size));
        // Each ratio is between neighbouring runs, which met the same noise.
        let pairs = runs[0].iter().zip(these);
        let ratio = median(pairs.map(|(ours, this)| ours.cpu_ns_per_item / this.cpu_ns_per_item));
        println!("{name:<22} {cpu:>12.1} {batch_size:>11.0} {ratio:>15.2}");
    }
    Ok(())
}

async fn measure(contender: Contender, load: Load) -> Result<Run> {
    let tally = Arc::new(Tally::default());
    let handler = Arc::clone(&tally);
    let started = ProcessTime::now();
    match contender {
        Contender::Flusher => through_flusher(load, handler).await?,
        Contender::RecvMany => through_channel(load, |queue| recv_many(queue, handler)).await?,
        Contender::ChunksTimeout => {
            through_channel(load, |queue| chunks_timeout(queue, handler)).await?
        }
    }
    let cpu = started.elapsed();

    let sum = load.producers * load.items * (load.items + 1) / 2;
    ensure!(
        tally.sum.load(Relaxed) == sum,
        "items were lost or repeated"
    );
    let items = (load.producers * load.items) as f64;
    Ok(Run {
        cpu_ns_per_item: cpu.as_nanos() as f64 / items,
        batch_size: items / tally.batches.load(Relaxed) as f64,
    })
}

async fn through_flusher(load: Load, tally: Arc<Tally>) -> Result<()> {
    let flusher = Flusher::<u64>::builder()
        .queue_capacity(CAPACITY)
        .max_batch_size(BATCH_SIZE)
        .window(WINDOW)
        .build(|batch: Batch<u64>| async move {
            tally.add(&batch);
            Ok(())
        })?;
    produce(load, flusher.clone(), |flusher| async move {
        for item in 1..=load.items {
            flusher.push(item).await?;
        }
        Ok(())
    })
    .await?;
    Ok(flusher.shutdown().await?)
}

async fn through_channel<F>(
    load: Load,
    consumer: impl FnOnce(mpsc::Receiver<u64>) -> F,
) -> Result<()>
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(CAPACITY);
    let consumer = tokio::spawn(consumer(receiver));
    produce(load, sender, |sender| async move {
        for item in 1..=load.items {
            sender.send(item).await?;
        }
        Ok(())
    })
    .await?;
    Ok(consumer.await?)
}

async fn recv_many(mut queue: mpsc::Receiver<u64>, tally: Arc<Tally>) {
    let mut batch = Vec::with_capacity(BATCH_SIZE);
    while queue.recv_many(&mut batch, BATCH_SIZE).await > 0 {
        tally.add(&batch);
        batch.clear();
    }
}

async fn chunks_timeout(queue: mpsc::Receiver<u64>, tally: Arc<Tally>) {
    let mut batches = pin!(ReceiverStream::new(queue).chunks_timeout(BATCH_SIZE, WINDOW));
    while let Some(batch) = batches.next().await {
        tally.add(&batch);
    }
}

/// Runs the producers to their end, each with its own clone of `inlet`.
async fn produce<I: Clone, F>(load: Load, inlet: I, producer: impl Fn(I) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let producers: JoinSet<_> = (0..load.producers)
        .map(|_| producer(inlet.clone()))
        .collect();
    producers.join_all().await.into_iter().collect()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
