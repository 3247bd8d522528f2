//! Ways to turn concurrent writes into batches, over any store.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow};
use batch_aint_one::{Batcher, BatchingPolicy, Limits, Processor};
use collapse_benches::contenders::Contender;
use collapse_runtime::write_collapser;
use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;

/// The attribute's default, which the others get too.
const BATCH_SIZE: usize = 500;

/// What is written to. Every contender makes the same calls of it.
pub trait Store: Send + Sync + 'static {
    /// It is also its row's key.
    type Item: Ord + Hash + Clone + Send + Sync + 'static;
    type Id: Send + 'static;
    type Connection: Send;

    fn connect(&self) -> impl Future<Output = sqlx::Result<Self::Connection>> + Send;

    fn one(&self, item: Self::Item) -> impl Future<Output = sqlx::Result<Self::Id>> + Send;

    fn many(
        &self,
        connection: Self::Connection,
        items: &[Self::Item],
    ) -> impl Future<Output = sqlx::Result<Vec<Self::Id>>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Direct,
    /// With `unique_by`.
    Attribute,
    /// Like the others, it does nothing about two items of one row.
    AttributeIndependent,
    /// tokio runs a woken worker next, so without a yield it may find only one call.
    Worker {
        yields: bool,
    },
    Immediate {
        batches_at_once: usize,
    },
    Balanced {
        batches_at_once: usize,
    },
}

impl Way {
    pub fn contender(self) -> Contender {
        match self {
            Self::Direct => Contender::Direct,
            Self::Attribute | Self::AttributeIndependent => Contender::Attribute,
            Self::Worker { .. } => Contender::HandWritten,
            Self::Immediate { .. } | Self::Balanced { .. } => Contender::BatchAintOne,
        }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct | Self::Attribute | Self::Worker { yields: false } => {
                write!(f, "{}", self.contender())
            }
            Self::AttributeIndependent => write!(f, "{}, `independent`", self.contender()),
            Self::Worker { yields: true } => write!(f, "{}, one yield", self.contender()),
            Self::Immediate { batches_at_once } => {
                write!(f, "batch-aint-one, `Immediate`, {batches_at_once} at once")
            }
            Self::Balanced { batches_at_once } => {
                write!(f, "batch-aint-one, `Balanced`, {batches_at_once} at once")
            }
        }
    }
}

/// A store, with the counts of what it was sent.
pub struct Counted<S> {
    store: S,
    pub batches: AtomicU64,
    /// The attribute's bodies.
    pub bodies: AtomicU64,
}

impl<S: Store> Counted<S> {
    pub fn new(store: S) -> Arc<Self> {
        let (batches, bodies) = Default::default();
        Arc::new(Self {
            store,
            batches,
            bodies,
        })
    }

    #[write_collapser(
        batch = "write_all",
        unique_by = item,
        positional,
        split_if = collapse_sqlx::wrote_nothing,
        on_error = |error| anyhow!("{error}")
    )]
    async fn unique(self: &Arc<Self>, item: S::Item) -> Result<S::Id> {
        self.body(item).await
    }

    #[write_collapser(
        batch = "write_all",
        independent,
        positional,
        split_if = collapse_sqlx::wrote_nothing,
        on_error = |error| anyhow!("{error}")
    )]
    async fn independent(self: &Arc<Self>, item: S::Item) -> Result<S::Id> {
        self.body(item).await
    }

    async fn body(&self, item: S::Item) -> Result<S::Id> {
        self.bodies.fetch_add(1, Relaxed);
        Ok(self.store.one(item).await?)
    }

    async fn write_all(&self, items: &[S::Item]) -> sqlx::Result<Vec<S::Id>> {
        self.write_on(self.store.connect().await?, items).await
    }

    async fn write_on(&self, on: S::Connection, items: &[S::Item]) -> sqlx::Result<Vec<S::Id>> {
        self.batches.fetch_add(1, Relaxed);
        self.store.many(on, items).await
    }
}

/// A running contender.
pub enum Writer<S: Store> {
    Direct(Arc<Counted<S>>),
    Unique(Arc<Counted<S>>),
    Independent(Arc<Counted<S>>),
    Worker(mpsc::UnboundedSender<Call<S>>),
    BatchAintOne(Batcher<Source<S>>),
}

type Call<S> = (<S as Store>::Item, oneshot::Sender<<S as Store>::Id>);

impl<S: Store> Writer<S> {
    /// Call this inside the runtime, since some contenders spawn a task.
    pub fn start(way: Way, store: &Arc<Counted<S>>) -> Self {
        let store = Arc::clone(store);
        match way {
            Way::Direct => Self::Direct(store),
            Way::Attribute => Self::Unique(store),
            Way::AttributeIndependent => Self::Independent(store),
            Way::Worker { yields } => {
                let (sender, queue) = mpsc::unbounded_channel();
                tokio::spawn(work(store, queue, yields));
                Self::Worker(sender)
            }
            Way::Immediate { batches_at_once } => {
                Self::batch_aint_one(store, BatchingPolicy::Immediate, batches_at_once)
            }
            Way::Balanced { batches_at_once } => {
                let policy = BatchingPolicy::Balanced { min_size_hint: 100 };
                Self::batch_aint_one(store, policy, batches_at_once)
            }
        }
    }

    fn batch_aint_one(store: Arc<Counted<S>>, policy: BatchingPolicy, at_once: usize) -> Self {
        // By default it refuses calls beyond two batches' worth for each that may run.
        let limits = Limits::builder()
            .max_batch_size(BATCH_SIZE)
            .max_key_concurrency(at_once)
            .max_key_queued_items(1 << 20);
        let batcher = Batcher::builder()
            .name("bench")
            .processor(Source(store))
            .limits(limits.build())
            .batching_policy(policy);
        Self::BatchAintOne(batcher.build())
    }

    pub async fn write(&self, item: S::Item) -> Result<S::Id> {
        match self {
            Self::Direct(counted) => Ok(counted.store.one(item).await?),
            Self::Unique(counted) => counted.unique(item).await,
            Self::Independent(counted) => counted.independent(item).await,
            Self::Worker(sender) => {
                let (reply, result) = oneshot::channel();
                sender.send((item, reply)).ok();
                result.await.context("the worker has stopped")
            }
            Self::BatchAintOne(batcher) => {
                let result = batcher.add((), item).await;
                result.map_err(|error| anyhow!("{error}"))
            }
        }
    }
}

/// Written for speed: an unbounded channel, reused buffers and one batch at a time. It has no
/// time-out, it writes the items of callers that have left, and an error stops it.
async fn work<S: Store>(
    store: Arc<Counted<S>>,
    mut queue: mpsc::UnboundedReceiver<Call<S>>,
    yields: bool,
) -> sqlx::Result<()> {
    let (mut calls, mut batch) = (Vec::new(), (Vec::new(), Vec::new()));
    while queue.recv_many(&mut calls, BATCH_SIZE).await > 0 {
        if yields && calls.len() < BATCH_SIZE {
            yield_now().await;
            let room = BATCH_SIZE - calls.len();
            if !queue.is_empty() {
                queue.recv_many(&mut calls, room).await;
            }
        }
        batch.extend(calls.drain(..));
        let (items, replies) = &mut batch;
        let ids = store.write_all(items).await?;
        items.clear();
        for (reply, id) in replies.drain(..).zip(ids) {
            reply.send(id).ok();
        }
    }
    Ok(())
}

/// A store, as batch-aint-one wants it.
pub struct Source<S>(Arc<Counted<S>>);

impl<S> Clone for Source<S> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<S: Store> Processor for Source<S> {
    type Key = ();
    type Input = S::Item;
    type Output = S::Id;
    type Error = Arc<sqlx::Error>;
    type Resources = S::Connection;

    /// Items go on joining the batch until this returns, which is how its batches grow.
    async fn acquire_resources(&self, (): ()) -> Result<S::Connection, Self::Error> {
        Ok(self.0.store.connect().await?)
    }

    async fn process(
        &self,
        (): (),
        items: impl Iterator<Item = S::Item> + Send,
        connection: S::Connection,
    ) -> Result<Vec<S::Id>, Self::Error> {
        let items = Vec::from_iter(items);
        Ok(self.0.write_on(connection, &items).await?)
    }
}
