//! CPU per item of the Flusher, and of the two usual ways to batch a tokio channel.
//!
//! Many producers push integers as fast as they can, and the handler only adds them up, so that the
//! queue is all there is to measure. Every contender has the same capacity and batch size.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use collapse_benches::options::Options;
use collapse_benches::report::{self, figure};
use collapse_benches::sampling::interleave;
use collapse_benches::threads::Threads;
use collapse_runtime::{Batch, Flusher};
use cpu_time::ProcessTime;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

const CAPACITY: usize = 10_000;
const BATCH_SIZE: usize = 500;
const WINDOW: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Parser)]
pub struct Load {
    /// Tasks that push.
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u64).range(1..))]
    producers: u64,
    /// Items that each of them pushes.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    items: u64,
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

pub fn run(load: Load, options: &Options) -> Result<()> {
    for (threads, name) in [
        (Threads::One, "one thread"),
        (Threads::TwoWorkers, "two workers"),
    ] {
        report::heading(format_args!(
            "Flusher: {} producers on {name}",
            load.producers
        ));
        let all = interleave(CONTENDERS, options.repetitions, |(_, contender)| {
            threads.runtime()?.block_on(measure(*contender, load))
        })?;
        let cpu = |run: &Run| run.cpu_ns_per_item;
        report::table(
            ["", "CPU ns per item", "Flusher ÷ this", "Batch size"],
            all.iter().map(|series| {
                [
                    series.entry.0.to_owned(),
                    series.of(cpu).to_string(),
                    figure(all[0].over(series, cpu).median()),
                    figure(series.of(|run| run.batch_size).median()),
                ]
            }),
        );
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
