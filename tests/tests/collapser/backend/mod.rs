//! A scripted backend that records what it is asked. All times are milliseconds since it was made.

mod calls;

use std::future::{Future, pending};
use std::hash::{Hash, Hasher};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::Act::*;
pub use self::calls::Reply::*;
pub use self::calls::*;

/// Declares a collapsed function over a [`Backend`], with the given options.
macro_rules! collapsed {
    ($name:ident $($options:tt)*) => {
        #[collapse_runtime::request_collapser(
            batch = "Backend::batch", context(backend), partition_by = backend.key(0) $($options)*
        )]
        pub async fn $name(backend: std::sync::Arc<Backend>, key: Key) -> Answer {
            backend.body(key).await
        }
    };
}

collapsed!(get);

/// What one query does, and after how many milliseconds.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Succeed(u64),
    Fail(u64),
    Panic(u64),
    Hang,
}

/// Equal by `id` alone, so that a body can tell which call it runs for.
#[derive(Clone)]
pub struct Key {
    pub id: u32,
    call: usize,
    token: Arc<()>,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

#[derive(Clone)]
pub struct Row {
    key: Key,
    is_from_body: bool,
    /// Every call counts as a write, so this is the number of calls made when the query began.
    version: usize,
}

/// Not `Clone`, as most errors are not. It holds the call whose body failed.
#[derive(Debug)]
pub struct Error(Option<usize>);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("scripted failure")
    }
}

pub type Answer = Result<Row, Error>;
struct Query {
    at: u64,
    ids: Vec<u32>,
    /// For a body, the number of the call that ran it.
    call: Option<usize>,
    /// Has a second owner while the query runs.
    running: Arc<()>,
}

/// The last act is repeated.
pub fn nth_act(acts: &[Act], nth: usize) -> Act {
    acts[nth.min(acts.len() - 1)]
}

/// The queries of one kind.
struct Script {
    acts: Vec<Act>,
    log: Mutex<Vec<Query>>,
}

impl Script {
    fn new(acts: &[Act]) -> Self {
        let (acts, log) = (acts.to_vec(), Mutex::default());
        Self { acts, log }
    }

    fn record(&self, query: Query) -> Act {
        let mut log = self.log.lock().unwrap();
        log.push(query);
        nth_act(&self.acts, log.len() - 1)
    }
}

pub struct Backend {
    batches: Script,
    bodies: Script,
    /// First come, first served.
    pub pool: Semaphore,
    calls: AtomicUsize,
    start: Instant,
    /// Cloned into every key, scope and row, to count those that are alive.
    token: Arc<()>,
}

impl Backend {
    pub fn new(batches: &[Act], bodies: &[Act]) -> Arc<Self> {
        Self::with_pool(Semaphore::MAX_PERMITS, batches, bodies)
    }

    /// Batches take 10 ms, and bodies 1 ms.
    pub fn healthy() -> Arc<Self> {
        Self::new(&[Succeed(10)], &[Succeed(1)])
    }

    pub fn with_pool(size: usize, batches: &[Act], bodies: &[Act]) -> Arc<Self> {
        Arc::new(Self {
            batches: Script::new(batches),
            bodies: Script::new(bodies),
            pool: Semaphore::new(size),
            calls: AtomicUsize::new(0),
            start: Instant::now(),
            token: Arc::default(),
        })
    }

    pub fn key(&self, id: u32) -> Key {
        let token = Arc::clone(&self.token);
        Key { id, call: 0, token }
    }

    pub async fn batch(self: Arc<Self>, keys: &[Key]) -> Result<Vec<(Key, Row)>, Error> {
        let rows = self.query(&self.batches, keys, None).await?;
        Ok(rows.into_iter().map(|row| (row.key.clone(), row)).collect())
    }

    pub async fn body(&self, key: Key) -> Answer {
        let call = Some(key.call);
        Ok(self.query(&self.bodies, &[key], call).await?.remove(0))
    }

    async fn query(
        &self,
        script: &Script,
        keys: &[Key],
        call: Option<usize>,
    ) -> Result<Vec<Row>, Error> {
        let (version, running) = (self.calls.load(SeqCst), Arc::default());
        let act = script.record(Query {
            at: self.now(),
            ids: keys.iter().map(|key| key.id).collect(),
            call,
            running: Arc::clone(&running),
        });
        let _connection = self.pool.acquire().await;
        match act {
            Succeed(0) | Fail(0) | Panic(0) => {}
            Succeed(delay) | Fail(delay) | Panic(delay) => sleep(ms(delay)).await,
            Hang => pending().await,
        }
        let row = |key: &Key| Row {
            key: key.clone(),
            is_from_body: call.is_some(),
            version,
        };
        match act {
            Fail(_) => Err(Error(call)),
            Panic(_) => resume_unwind(Box::new("scripted panic")),
            _ => Ok(keys.iter().map(row).collect()),
        }
    }

    pub fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    pub fn until(&self, at: u64) -> impl Future<Output = ()> + use<> {
        sleep_until(self.start + ms(at))
    }

    /// When each batch began, and its keys.
    pub fn batches(&self) -> Vec<(u64, Vec<u32>)> {
        let log = self.batches.log.lock().unwrap();
        log.iter()
            .map(|batch| (batch.at, batch.ids.clone()))
            .collect()
    }

    /// When each run of the body began.
    pub fn bodies(&self) -> Vec<u64> {
        let log = self.bodies.log.lock().unwrap();
        log.iter().map(|body| body.at).collect()
    }

    /// The number of the call that begins next.
    pub fn next_call(&self) -> usize {
        self.calls.load(SeqCst) + 1
    }

    /// When this call ran the body, and what the body did.
    pub fn bodies_of(&self, call: usize) -> Vec<(u64, Act)> {
        let log = self.bodies.log.lock().unwrap();
        let own = log
            .iter()
            .enumerate()
            .filter(|(_, body)| body.call == Some(call));
        own.map(|(nth, body)| (body.at, nth_act(&self.bodies.acts, nth)))
            .collect()
    }

    /// The batch futures that have neither ended nor been dropped.
    pub fn running_batches(&self) -> usize {
        let is_running = |batch: &&Query| Arc::strong_count(&batch.running) > 1;
        self.batches
            .log
            .lock()
            .unwrap()
            .iter()
            .filter(is_running)
            .count()
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let alive = Arc::strong_count(&self.token) - 1;
        assert_eq!(alive, 0, "keys, scopes or rows are still held");
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
