//! Clients that embed texts, and the check of what they get.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use cpu_time::ProcessTime;
use tokio::task::JoinSet;

use crate::embedder::{Embedder, Error};
use crate::model::{Model, Tokens, Vector};

/// A batch adds the same numbers in another order, which changes the last digits.
const TOLERANCE: f32 = 1e-5;

/// A text, and the vector that it gets in a pass of its own.
pub struct Sample {
    tokens: Tokens,
    unbatched: Vector,
}

#[derive(Clone)]
pub enum Way {
    Semaphore(Arc<Embedder>),
    Attribute(Arc<Embedder>),
}

pub struct Run {
    pub served: usize,
    pub shed: usize,
    pub passes: usize,
    pub longest_wait: Duration,
    pub wall: Duration,
    pub cpu: Duration,
}

pub fn samples(model: &Model, texts: &[String]) -> anyhow::Result<Arc<[Sample]>> {
    let sample = |text: &String| {
        let tokens = model.tokenize(text)?;
        let unbatched = model.embed(std::slice::from_ref(&tokens))?.remove(0);
        Ok(Sample { tokens, unbatched })
    };
    texts.iter().map(sample).collect()
}

/// Each client embeds one sample after another, until all are taken. A wrong vector is an error.
pub async fn run(way: &Way, samples: &Arc<[Sample]>, clients: usize) -> anyhow::Result<Run> {
    let (wall, cpu) = (Instant::now(), ProcessTime::now());
    let next = Arc::new(AtomicUsize::new(0));
    let mut tasks = JoinSet::new();
    for _ in 0..clients {
        tasks.spawn(client(way.clone(), samples.clone(), next.clone()));
    }
    let mut calls = Vec::new();
    for result in tasks.join_all().await {
        calls.extend(result?);
    }
    let served = calls.iter().filter(|call| call.served).count();
    let (Way::Semaphore(embedder) | Way::Attribute(embedder)) = way;
    Ok(Run {
        served,
        shed: calls.len() - served,
        passes: embedder.take_passes(),
        longest_wait: calls.iter().map(|call| call.wait).max().unwrap_or_default(),
        wall: wall.elapsed(),
        cpu: cpu.elapsed(),
    })
}

struct Call {
    served: bool,
    wait: Duration,
}

async fn client(
    way: Way,
    samples: Arc<[Sample]>,
    next: Arc<AtomicUsize>,
) -> anyhow::Result<Vec<Call>> {
    let mut calls = Vec::new();
    while let Some(sample) = samples.get(next.fetch_add(1, Relaxed)) {
        let start = Instant::now();
        let result = match &way {
            Way::Semaphore(embedder) => embedder.embed_alone(&sample.tokens).await,
            Way::Attribute(embedder) => embedder.embed(&sample.tokens).await,
        };
        calls.push(Call {
            served: result.is_ok(),
            wait: start.elapsed(),
        });
        match result {
            Ok(vector) => ensure!(
                are_equal(&vector, &sample.unbatched),
                "the vector of {:?} differs from its unbatched one",
                sample.tokens
            ),
            Err(Error::Overloaded) => {}
            Err(error) => bail!(error),
        }
    }
    Ok(calls)
}

pub fn are_equal(a: &[f32], b: &[f32]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= TOLERANCE)
}
