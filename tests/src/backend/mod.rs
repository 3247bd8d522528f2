//! A scripted backend that records what it is asked. All times are milliseconds since it was made.
//!
//! Tests that need other types of key or row wrap a [`Script`] in those.

mod calls;
mod script;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

pub use self::calls::Reply::*;
pub use self::calls::*;
pub use self::script::Act::*;
pub use self::script::{Act, Script, ms, nth_act, work_for};
pub use crate::collapsed;

/// Declares a collapsed function over a [`Backend`], with the given options.
///
/// The form that begins with `fn` serves other backends: it names the types, and the method that is
/// the body.
#[macro_export]
macro_rules! collapsed {
    (fn $name:ident($backend:ident: $handle:ty, $key:ty) -> $answer:ty = $body:ident, $($options:tt)*) => {
        #[collapse_runtime::request_collapser(context($backend), $($options)*)]
        pub async fn $name($backend: $handle, key: $key) -> $answer {
            $backend.$body(key).await
        }
    };
    ($name:ident $($options:tt)*) => {
        $crate::collapsed!(
            fn $name(backend: std::sync::Arc<Backend>, Key) -> Answer = body,
            batch = "Backend::batch", partition_by = backend.key(0) $($options)*
        );
    };
}

collapsed!(get);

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
pub struct Error(pub Option<usize>);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("scripted failure")
    }
}

pub type Answer = Result<Row, Error>;

struct Asked {
    at: u64,
    ids: Vec<u32>,
    /// For a body, the number of the call that ran it.
    call: Option<usize>,
}

pub struct Backend {
    batches: Script<Asked>,
    bodies: Script<Asked>,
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
            batches: Script::new(batches.to_vec()),
            bodies: Script::new(bodies.to_vec()),
            pool: Semaphore::new(size),
            calls: AtomicUsize::new(0),
            start: Instant::now(),
            token: Arc::default(),
        })
    }

    /// Every batch from now on does this.
    pub fn switch_batches_to(&self, act: Act) {
        self.batches.switch_to(act);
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
        script: &Script<Asked>,
        keys: &[Key],
        call: Option<usize>,
    ) -> Result<Vec<Row>, Error> {
        let version = self.calls.load(SeqCst);
        let query = script.begin(Asked {
            at: self.now(),
            ids: keys.iter().map(|key| key.id).collect(),
            call,
        });
        let _connection = self.pool.acquire().await;
        query.perform((), Error(call)).await?;
        let row = |key: &Key| Row {
            key: key.clone(),
            is_from_body: call.is_some(),
            version,
        };
        Ok(keys.iter().map(row).collect())
    }

    pub fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    pub fn until(&self, at: u64) -> impl Future<Output = ()> + use<> {
        sleep_until(self.start + ms(at))
    }

    /// When each batch began, and its keys.
    pub fn batches(&self) -> Vec<(u64, Vec<u32>)> {
        self.batches
            .log(|batch, _| Some((batch.at, batch.ids.clone())))
    }

    /// When each run of the body began.
    pub fn bodies(&self) -> Vec<u64> {
        self.bodies.log(|body, _| Some(body.at))
    }

    /// The number of the call that begins next.
    pub fn next_call(&self) -> usize {
        self.calls.load(SeqCst) + 1
    }

    /// When this call ran the body, and what the body did.
    pub fn bodies_of(&self, call: usize) -> Vec<(u64, Act)> {
        self.bodies
            .log(|body, act| (body.call == Some(call)).then_some((body.at, act)))
    }

    /// The batch futures that have neither ended nor been dropped.
    pub fn running_batches(&self) -> usize {
        self.batches.running()
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let alive = Arc::strong_count(&self.token) - 1;
        assert_eq!(alive, 0, "keys, scopes or rows are still held");
    }
}
