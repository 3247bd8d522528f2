//! A first-come pool of connections, and the function that reads from it.

use std::f64::consts::TAU;
use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::request_collapser;
use fastrand::Rng;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::scenario::{Fault, Scenario};

/// The function's name in `stats`.
pub const FUNCTION: &str = "arena";

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub key: u64,
    /// The seed of the backend that it came from.
    pub origin: u64,
    /// Every call counts as a write, so this is the number of calls made when its query was sent.
    pub version: u64,
}

#[derive(Debug)]
pub enum Error {
    NotFound,
    QueryFailed,
}

pub struct Backend {
    pub scenario: Scenario,
    pub calls: AtomicU64,
    /// Batches that got a connection.
    pub batches: AtomicU64,
    /// One-key queries that got a connection.
    pub bodies: AtomicU64,
    pool: Option<Arc<Semaphore>>,
    jitter: Mutex<Rng>,
    start: Instant,
}

impl Backend {
    pub fn new(scenario: Scenario) -> Self {
        Self {
            calls: AtomicU64::new(0),
            batches: AtomicU64::new(0),
            bodies: AtomicU64::new(0),
            pool: scenario.pool.map(|size| Arc::new(Semaphore::new(size))),
            jitter: Mutex::new(Rng::with_seed(!scenario.seed)),
            start: Instant::now(),
            scenario,
        }
    }

    #[request_collapser(batch = "get_many", name = "arena")]
    pub async fn get_collapsed(&self, key: u64) -> Result<Row, Error> {
        self.get(key).await
    }

    pub async fn get(&self, key: u64) -> Result<Row, Error> {
        let version = self.calls.load(Relaxed);
        let connection = self.connect(&self.bodies).await;
        self.work(connection, self.scenario.query_ms, 1).await?;
        self.row(key, version).ok_or(Error::NotFound)
    }

    async fn get_many(&self, keys: &[u64]) -> Result<Vec<(u64, Row)>, Error> {
        let version = self.calls.load(Relaxed);
        let connection = self.connect(&self.batches).await;
        if self.fault() == Some(Fault::BatchesHang) {
            pending::<()>().await;
        }
        let (batch_ms, size) = (self.scenario.batch_ms, keys.len() as u64);
        self.work(connection, batch_ms, size).await?;
        if self.fault() == Some(Fault::BatchesFail) || keys.iter().any(|key| self.is_poisoned(*key))
        {
            return Err(Error::QueryFailed);
        }
        let rows = keys.iter().filter_map(|key| self.row(*key, version));
        Ok(rows.map(|row| (row.key, row)).collect())
    }

    /// A query that is dropped while it waits here just leaves the queue.
    async fn connect(&self, queries: &AtomicU64) -> Option<OwnedSemaphorePermit> {
        let connection = match &self.pool {
            Some(pool) => Arc::clone(pool).acquire_owned().await.ok(),
            None => None,
        };
        queries.fetch_add(1, Relaxed);
        connection
    }

    async fn work(
        &self,
        connection: Option<OwnedSemaphorePermit>,
        usual_ms: u64,
        keys: u64,
    ) -> Result<(), Error> {
        let (begins, fixed_ms) = match self.fault() {
            Some(Fault::AllTake(ms)) => (self.now(), ms),
            Some(Fault::AllStall) => (self.scenario.fault_end().expect("a stall ends"), usual_ms),
            _ => (self.now(), usual_ms),
        };
        let ends = self.instant(begins + self.jittered(fixed_ms + keys * self.scenario.key_ms));
        let mut running = Running { connection, ends };
        sleep_until(ends).await;
        running.connection = None;
        match self.fault() {
            Some(Fault::AllFail) => Err(Error::QueryFailed),
            _ => Ok(()),
        }
    }

    fn jittered(&self, ms: u64) -> u64 {
        let sigma = self.scenario.jitter;
        if sigma == 0.0 {
            return ms;
        }
        let mut rng = self.jitter.lock().unwrap();
        // The Box-Muller transform.
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let factor = (sigma * normal - sigma * sigma / 2.0).exp();
        (ms as f64 * factor).round().max(1.0) as u64
    }

    fn row(&self, key: u64, version: u64) -> Option<Row> {
        (!self.is_absent(key)).then_some(Row {
            key,
            origin: self.scenario.seed,
            version,
        })
    }

    pub fn is_absent(&self, key: u64) -> bool {
        self.scenario.absent > 0.0 && self.lot(key) < self.scenario.absent
    }

    fn is_poisoned(&self, key: u64) -> bool {
        self.scenario.poisoned > 0.0 && self.lot(key) >= 1.0 - self.scenario.poisoned
    }

    /// A number from 0 to 1 that is always the same for one key.
    fn lot(&self, key: u64) -> f64 {
        Rng::with_seed(key ^ self.scenario.seed.rotate_left(32)).f64()
    }

    fn fault(&self) -> Option<Fault> {
        self.scenario.fault.as_ref()?;
        self.scenario.fault_at(self.now())
    }

    pub fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    pub fn instant(&self, at: u64) -> Instant {
        self.start + Duration::from_millis(at)
    }
}

/// A server goes on with a query that its client has dropped. So, as with sqlx, the connection
/// returns to the pool only when the query would have ended.
struct Running {
    connection: Option<OwnedSemaphorePermit>,
    ends: Instant,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            let ends = self.ends;
            tokio::spawn(async move {
                sleep_until(ends).await;
                drop(connection);
            });
        }
    }
}
