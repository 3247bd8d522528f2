//! A scripted backend that records what it is asked. All times are milliseconds since it was made.

use std::future::{Future, pending};
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::Act::*;
pub use self::Reply::*;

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

/// What a caller got, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Batch(u64),
    /// The value of its own run of the body.
    Body(u64),
    /// The value of another caller's run of the body.
    Shared(u64),
    /// The value of a query that began before the call did.
    Stale(u64),
    Failed(u64),
    Panicked(u64),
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
pub type Call = BoxFuture<'static, Reply>;

pub trait Function: Copy + Send + 'static {
    fn call(self, backend: Arc<Backend>, key: Key) -> BoxFuture<'static, Answer>;
}

impl<F, Fut> Function for F
where
    F: Fn(Arc<Backend>, Key) -> Fut + Copy + Send + 'static,
    Fut: Future<Output = Answer> + Send + 'static,
{
    fn call(self, backend: Arc<Backend>, key: Key) -> BoxFuture<'static, Answer> {
        self(backend, key).boxed()
    }
}

struct Query {
    at: u64,
    ids: Vec<u32>,
    /// Has a second owner while the query runs.
    running: Arc<()>,
}

/// The queries of one kind. The last act is repeated.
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
        self.acts[log.len().min(self.acts.len()) - 1]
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

    /// A call that begins when it is first polled. It panics on another caller's row or error.
    pub fn call(self: &Arc<Self>, function: impl Function, id: u32) -> Call {
        let backend = Arc::clone(self);
        Box::pin(async move {
            let call = backend.calls.fetch_add(1, SeqCst) + 1;
            let mut key = backend.key(id);
            key.call = call;
            let answer = AssertUnwindSafe(function.call(Arc::clone(&backend), key));
            let reply = match answer.catch_unwind().await {
                Ok(Ok(row)) => backend.classify(&row, id, call),
                Ok(Err(Error(failed))) if failed == Some(call) => Failed,
                Ok(Err(error)) => panic!("call {call} got {error:?}"),
                Err(_) => Panicked,
            };
            reply(backend.now())
        })
    }

    fn classify(&self, row: &Row, id: u32, call: usize) -> fn(u64) -> Reply {
        assert_eq!(row.key.id, id, "another key's row");
        assert!(Arc::ptr_eq(&row.key.token, &self.token), "another scope's");
        match row.is_from_body {
            _ if row.version < call => Stale,
            false => Batch,
            true if row.key.call == call => Body,
            true => Shared,
        }
    }

    /// Calls at time `at`, in a task of its own.
    pub fn spawn(self: &Arc<Self>, function: impl Function, at: u64, id: u32) -> JoinHandle<Reply> {
        let (time, call) = (self.until(at), self.call(function, id));
        tokio::spawn(time.then(|()| call))
    }

    /// Calls for each `(time, id)`, each in a task of its own.
    pub async fn run(
        self: &Arc<Self>,
        function: impl Function,
        calls: &[(u64, u32)],
    ) -> Vec<Reply> {
        replies(calls.iter().map(|&(at, id)| self.spawn(function, at, id))).await
    }

    /// Calls for all `ids` now, in the current task.
    pub async fn join(
        self: &Arc<Self>,
        function: impl Function,
        ids: impl IntoIterator<Item = u32>,
    ) -> Vec<Reply> {
        within_an_hour(join_all(ids.into_iter().map(|id| self.call(function, id)))).await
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

pub async fn replies<T>(tasks: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let ended = within_an_hour(join_all(tasks)).await;
    ended.into_iter().map(Result::unwrap).collect()
}

/// On a paused clock this turns a hang into a failure. It does not poll `future` a last time,
/// which would make up for a lost wake.
pub async fn within_an_hour<T>(future: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        () = sleep(Duration::from_secs(3600)) => panic!("a caller hangs"),
        output = future => output,
    }
}

/// Polls `call` this many times, then leaves it alone. A lone call joins a batch in its first poll
/// and starts it in the second.
pub async fn stalled_after(polls: usize, mut call: Call) -> Call {
    for _ in 0..polls {
        assert!(futures::poll!(&mut call).is_pending());
    }
    call
}
