//! First-come pools of connections, and the queries that read and write through them.

use std::f64::consts::TAU;
use std::future::pending;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::scenario::{Fault, Scenario};

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub key: u64,
    /// The seed of the backend that it came from, and the scope.
    pub origin: (u64, u32),
    /// Every try counts as a write, so this is the number of tries made when its query was sent.
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    NotFound,
    Refused,
    /// The query ran, and its reply was lost.
    Lost,
    /// From `on_timeout`.
    Shed,
}

impl Error {
    pub fn wrote_nothing(&self) -> bool {
        *self == Self::Refused
    }
}

/// What the backend has seen of the item of one write.
#[derive(Clone, Copy, Default)]
pub struct Item {
    pub written: Option<Commit>,
    is_written_twice: bool,
    /// Its batch hung, or was slow by the scenario's `batch_ms`.
    pub was_in_slow_batch: bool,
}

#[derive(Clone, Copy)]
pub struct Commit {
    pub scope: u32,
    pub at: u64,
}

/// `None` is a connection of a pool that never runs out.
type Connection = Option<OwnedSemaphorePermit>;

pub struct Backend {
    pub scenario: Scenario,
    /// Batches that got a connection.
    pub batches: AtomicU64,
    /// One-key queries that got a connection.
    pub bodies: AtomicU64,
    /// One for each try of a call, by its number.
    items: Mutex<Vec<Item>>,
    /// Empty, if the pool never runs out.
    pools: Vec<Arc<Semaphore>>,
    has_a_batch_hung: AtomicBool,
    /// Has no permits: writes that hang wait for it to be closed.
    hung_writes: Semaphore,
    jitter: Mutex<Rng>,
    start: Instant,
}

impl Backend {
    pub fn new(scenario: Scenario) -> Self {
        let pools = if scenario.has_pool_each {
            scenario.scopes
        } else {
            1
        };
        let sizes = (0..pools).filter_map(|_| scenario.pool);
        Self {
            batches: AtomicU64::new(0),
            bodies: AtomicU64::new(0),
            items: Mutex::default(),
            pools: sizes.map(Semaphore::new).map(Arc::new).collect(),
            has_a_batch_hung: AtomicBool::new(false),
            hung_writes: Semaphore::new(0),
            jitter: Mutex::new(Rng::with_seed(!scenario.seed)),
            start: Instant::now(),
            scenario,
        }
    }

    pub async fn get(&self, scope: u32, key: u64) -> Result<Row, Error> {
        let version = self.tries();
        let connection = self.connect(scope, &self.bodies).await;
        if self.refuses_at_once(false) {
            return self.refuse(connection).await;
        }
        let ends = self.end_of(self.read_ms(self.scenario.query_ms, &[key]), 1, false);
        self.work(connection, ends).await?;
        self.row(scope, key, version).ok_or(Error::NotFound)
    }

    pub async fn get_many(&self, scope: u32, keys: &[u64]) -> Result<Vec<(u64, Row)>, Error> {
        let version = self.tries();
        let connection = self.connect(scope, &self.batches).await;
        if self.batch_hangs() {
            pending::<()>().await;
        }
        if self.refuses_at_once(self.is_bad_batch(keys)) {
            return self.refuse(connection).await;
        }
        let ends = self.end_of(self.read_ms(self.scenario.batch_ms, keys), keys.len(), true);
        self.work(connection, ends).await?;
        if self.is_bad_batch(keys) {
            return Err(Error::Refused);
        }
        let rows = keys.iter().filter_map(|key| self.row(scope, *key, version));
        Ok(rows.map(|row| (row.key, row)).collect())
    }

    /// Returns the item, so that a caller can tell its own result.
    pub async fn put(&self, scope: u32, item: u64) -> Result<u64, Error> {
        let connection = self.connect(scope, &self.bodies).await;
        let (ms, is_bad) = (self.scenario.query_ms, self.is_poisoned(item));
        self.write(connection, scope, &[item], ms, is_bad).await?;
        Ok(item)
    }

    pub async fn put_many(&self, scope: u32, items: &[u64]) -> Result<Vec<u64>, Error> {
        let connection = self.connect(scope, &self.batches).await;
        let (ms, hangs) = (self.scenario.batch_ms, self.batch_hangs());
        if hangs || ms > self.scenario.query_ms {
            self.update(items, |item| item.was_in_slow_batch = true);
        }
        if hangs {
            drop(connection);
            self.commit(items, scope, self.now());
            self.hung_writes
                .acquire()
                .await
                .expect_err("it has no permits");
        } else {
            let is_bad = self.is_bad_batch(items);
            self.write(connection, scope, items, ms, is_bad).await?;
        }
        Ok(items.to_vec())
    }

    async fn write(
        &self,
        connection: Connection,
        scope: u32,
        items: &[u64],
        usual_ms: u64,
        is_bad: bool,
    ) -> Result<(), Error> {
        if self.refuses_at_once(is_bad) {
            return self.refuse(connection).await;
        }
        let ends = self.end_of(usual_ms, items.len(), false);
        if !is_bad {
            // Noted now, because the server commits even if this future is dropped.
            self.commit(items, scope, ends);
        }
        self.work(connection, ends).await?;
        if is_bad { Err(Error::Refused) } else { Ok(()) }
    }

    /// A query that is dropped while it waits here just leaves the queue.
    async fn connect(&self, scope: u32, queries: &AtomicU64) -> Connection {
        let index = if self.scenario.has_pool_each {
            scope
        } else {
            0
        };
        let connection = match self.pools.get(index as usize) {
            Some(pool) => Arc::clone(pool).acquire_owned().await.ok(),
            None => None,
        };
        queries.fetch_add(1, Relaxed);
        connection
    }

    fn batch_hangs(&self) -> bool {
        self.has(Fault::BatchesHang)
            || self.has(Fault::OneBatchHangs) && !self.has_a_batch_hung.swap(true, Relaxed)
    }

    fn is_bad_batch(&self, keys: &[u64]) -> bool {
        self.has(Fault::BatchesFail)
            || keys.len() > self.scenario.largest_batch.unwrap_or(usize::MAX)
            || keys.iter().any(|key| self.is_poisoned(*key))
    }

    fn refuses_at_once(&self, is_bad: bool) -> bool {
        self.scenario.fails_at_once && (is_bad || self.has(Fault::AllFail))
    }

    async fn refuse<T>(&self, connection: Connection) -> Result<T, Error> {
        hold(connection, self.instant(self.now() + 1)).await;
        Err(Error::Refused)
    }

    async fn work(&self, connection: Connection, ends: u64) -> Result<(), Error> {
        hold(connection, self.instant(ends)).await;
        match self.has(Fault::AllFail) {
            true => Err(Error::Lost),
            false => Ok(()),
        }
    }

    fn read_ms(&self, usual_ms: u64, keys: &[u64]) -> u64 {
        match self.scenario.slow_keys {
            Some(slow) if keys.iter().any(|key| self.is_slow(*key)) => slow.ms.max(usual_ms),
            _ => usual_ms,
        }
    }

    /// When a query that gets its connection now will end.
    fn end_of(&self, usual_ms: u64, keys: usize, is_batch: bool) -> u64 {
        let (mut begins, mut fixed_ms) = (self.now(), usual_ms);
        for fault in self.scenario.faults_at(self.now()) {
            match fault {
                Fault::AllTake(ms) => fixed_ms = ms.max(usual_ms),
                Fault::BatchesTake(ms) if is_batch => fixed_ms = ms.max(usual_ms),
                Fault::AllStall => begins = self.scenario.fault_end().expect("a stall ends"),
                _ => {}
            }
        }
        begins + self.jittered(fixed_ms + keys as u64 * self.scenario.key_ms)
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

    fn row(&self, scope: u32, key: u64, version: u64) -> Option<Row> {
        (!self.is_absent(key)).then_some(Row {
            key,
            origin: (self.scenario.seed, scope),
            version,
        })
    }

    pub fn number_a_try(&self) -> u64 {
        let mut items = self.items.lock().unwrap();
        items.push(Item::default());
        items.len() as u64 - 1
    }

    fn tries(&self) -> u64 {
        self.items.lock().unwrap().len() as u64
    }

    pub fn item(&self, number: u64) -> Item {
        self.items.lock().unwrap()[number as usize]
    }

    fn update(&self, numbers: &[u64], change: impl Fn(&mut Item)) {
        let mut items = self.items.lock().unwrap();
        for number in numbers {
            change(&mut items[*number as usize]);
        }
    }

    fn commit(&self, numbers: &[u64], scope: u32, at: u64) {
        self.update(numbers, |item| {
            item.is_written_twice |= item.written.replace(Commit { scope, at }).is_some();
        });
    }

    pub fn items_written_twice(&self) -> usize {
        let items = self.items.lock().unwrap();
        items.iter().filter(|item| item.is_written_twice).count()
    }

    /// For the end of a run, so that any caller that still waits then is the library's fault.
    pub fn release_hung_writes(&self) {
        self.hung_writes.close();
    }

    pub fn is_slow(&self, key: u64) -> bool {
        let slow_keys = self.scenario.slow_keys;
        slow_keys.is_some_and(|slow| key % slow.of_every < slow.count)
    }

    pub fn is_absent(&self, key: u64) -> bool {
        self.scenario.absent > 0.0 && self.lot(key) < self.scenario.absent
    }

    pub fn is_poisoned(&self, key: u64) -> bool {
        self.scenario.poisoned > 0.0 && self.lot(key) >= 1.0 - self.scenario.poisoned
    }

    /// A number from 0 to 1 that is always the same for one key.
    fn lot(&self, key: u64) -> f64 {
        Rng::with_seed(key ^ self.scenario.seed.rotate_left(32)).f64()
    }

    fn has(&self, fault: Fault) -> bool {
        self.scenario.ever_has(fault) && self.scenario.faults_at(self.now()).any(|it| it == fault)
    }

    pub fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    pub fn instant(&self, at: u64) -> Instant {
        self.start + Duration::from_millis(at)
    }
}

async fn hold(connection: Connection, ends: Instant) {
    let mut running = Running { connection, ends };
    sleep_until(ends).await;
    running.connection = None;
}

/// A server goes on with a query that its client has dropped. So, as with sqlx, the connection
/// returns to the pool only when the query would have ended.
struct Running {
    connection: Connection,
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
