//! Concurrent clients that work through a trace and check every answer.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval_at};

use crate::model::Product;

const PROGRESS_PERIOD: Duration = Duration::from_secs(2);

/// The timings of a replay in which every answer was right.
#[derive(Debug)]
pub struct Timings {
    elapsed: Duration,
    /// In ascending order, and never empty.
    latencies: Vec<Duration>,
}

impl Timings {
    pub fn new(elapsed: Duration, mut latencies: Vec<Duration>) -> Self {
        latencies.sort_unstable();
        Self { elapsed, latencies }
    }

    pub fn calls(&self) -> usize {
        self.latencies.len()
    }

    pub fn calls_per_second(&self) -> f64 {
        self.calls() as f64 / self.elapsed.as_secs_f64()
    }

    /// The latency that `percent` of the calls (1 to 100) did not exceed, in milliseconds.
    pub fn percentile_ms(&self, percent: usize) -> f64 {
        let rank = (self.calls() * percent).div_ceil(100);
        self.latencies[rank - 1].as_secs_f64() * 1e3
    }
}

/// Looks up every key. Each client is a task that takes the next key when it has its last answer.
///
/// It stops at the first error or wrong answer. A long replay reports its progress on standard error.
pub async fn replay<F, E>(
    keys: &[i64],
    clients: NonZeroUsize,
    look_up: impl Fn(i64) -> F + Clone + Send + 'static,
) -> anyhow::Result<Timings>
where
    F: Future<Output = Result<Option<Product>, E>> + Send,
    E: std::error::Error + Send + Sync + 'static,
{
    ensure!(!keys.is_empty(), "there are no keys to replay");
    let keys = Arc::<[i64]>::from(keys);
    let next = Arc::new(AtomicUsize::new(0));
    let clients = clients.get().min(keys.len());
    let started = Instant::now();

    let mut tasks = JoinSet::new();
    for _ in 0..clients {
        let (keys, next, look_up) = (keys.clone(), next.clone(), look_up.clone());
        tasks.spawn(async move {
            let mut latencies = Vec::new();
            while let Some(&id) = keys.get(next.fetch_add(1, Relaxed)) {
                let asked = Instant::now();
                let answer = look_up(id).await;
                latencies.push(asked.elapsed());
                check(
                    id,
                    answer.with_context(|| format!("cannot look up key {id}"))?,
                )?;
            }
            anyhow::Ok(latencies)
        });
    }

    let mut latencies = Vec::with_capacity(keys.len());
    let mut progress = interval_at((started + PROGRESS_PERIOD).into(), PROGRESS_PERIOD);
    progress.set_missed_tick_behavior(MissedTickBehavior::Skip);
    while !tasks.is_empty() {
        tokio::select! {
            Some(client) = tasks.join_next() => latencies.extend(client??),
            _ = progress.tick() => {
                // A client advances `next` once at its start, and once after each answer.
                let answered = next.load(Relaxed).saturating_sub(clients);
                let (calls, seconds) = (keys.len(), started.elapsed().as_secs());
                eprintln!("      {answered} of {calls} calls answered after {seconds} s");
            }
        }
    }
    Ok(Timings::new(started.elapsed(), latencies))
}

fn check(id: i64, answer: Option<Product>) -> anyhow::Result<()> {
    let expected = Product::seeded(id);
    ensure!(
        answer == expected,
        "wrong answer for key {id}: {answer:?} instead of {expected:?}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    #[tokio::test]
    async fn one_wrong_answer_fails_the_replay() {
        let confuses_3 =
            async |id| Ok::<_, Infallible>(Product::seeded(if id == 3 { 4 } else { id }));
        let clients = NonZeroUsize::new(2).unwrap();

        let timings = replay(&[1, 2, -1], clients, confuses_3).await.unwrap();
        assert_eq!(timings.calls(), 3);
        let error = replay(&[1, 2, 3], clients, confuses_3).await.unwrap_err();
        assert!(
            error.to_string().starts_with("wrong answer for key 3"),
            "{error}"
        );
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let latencies = (1..=10).map(Duration::from_secs).collect();
        let timings = Timings {
            elapsed: Duration::ZERO,
            latencies,
        };
        assert_eq!(
            [50, 99].map(|percent| timings.percentile_ms(percent)),
            [5e3, 10e3]
        );
    }
}
