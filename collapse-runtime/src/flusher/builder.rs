//! Settings, their checks, and the start of the lanes.

use std::fmt::{self, Debug, Display, Formatter};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::lanes::{KeyHash, Lanes};
use super::queue::Limits;
use super::worker::{Recovery, Worker};
use super::{Batch, BoxError, BuildError, Failure, Flusher};
use crate::registry;

const MAX_LANES: usize = 4096;
/// Far beyond any use, and far from overflowing an `Instant`.
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The settings of a [`Flusher`], from [`Flusher::builder`]. They are checked by [`build`](Self::build).
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<T, O = (), E = BoxError> {
    name: Arc<str>,
    max_batch_size: usize,
    window: Duration,
    queue_capacity: usize,
    lanes: usize,
    key: Option<KeyHash<T>>,
    recovery: Recovery<T, E>,
    output: PhantomData<fn() -> O>,
}

impl<T, O, E> Builder<T, O, E> {
    pub(super) fn new() -> Self {
        Self {
            name: std::any::type_name::<T>().into(),
            max_batch_size: 500,
            window: Duration::from_millis(50),
            queue_capacity: 10_000,
            lanes: 1,
            key: None,
            recovery: Recovery {
                copy: None,
                retries: 0,
                backoff: Duration::ZERO,
                on_failure: None,
            },
            output: PhantomData,
        }
    }

    /// The name in stats, metrics and logs. By default, that of the item's type.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into().into();
        self
    }

    /// The most items in a batch: 500 by default. A full batch leaves as soon as its lane is free.
    pub fn max_batch_size(mut self, items: usize) -> Self {
        self.max_batch_size = items;
        self
    }

    /// How long a batch waits to fill, from its oldest item: 50 ms by default, a year at most.
    ///
    /// With zero, a batch is whatever gathered while the one before it ran.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    /// The most items that each lane queues, besides the batch that it is running: 10,000 by default.
    /// Memory is allocated only as items arrive.
    pub fn queue_capacity(mut self, items: usize) -> Self {
        self.queue_capacity = items;
        self
    }

    /// How many batches may run at once, one in each lane: 1 by default, 4,096 at most.
    ///
    /// Without [`route_by`](Self::route_by), items go to the lanes in turn, skipping those that are full.
    pub fn lanes(mut self, lanes: usize) -> Self {
        self.lanes = lanes;
        self
    }

    /// Sends items with equal keys to one lane, so that they are handled in the order they were accepted.
    ///
    /// Which lane that is differs from one Flusher to the next.
    pub fn route_by<K: Hash>(mut self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        // Seeded at random, since keys may come from the network. `quality` mixes into the low bits too.
        let hasher = foldhash::quality::RandomState::default();
        self.key = Some(Box::new(move |item| hasher.hash_one(key(item))));
        self
    }

    /// Gives a batch up to `retries` more attempts when the handler returns an error. Off by default.
    ///
    /// The first waits for `backoff`, and the wait then doubles until it reaches 30 s. Newer items stay
    /// behind the batch. A panic is not retried. The handler must be safe to repeat after an error.
    pub fn retries(mut self, retries: u32, backoff: Duration) -> Self
    where
        T: Clone,
    {
        self.recovery.copy = Some(<[T]>::to_vec);
        self.recovery.retries = retries;
        self.recovery.backoff = backoff;
        self
    }

    /// Receives the items of each batch that has failed for good, by error or by panic, and the cause.
    /// Without it they are dropped.
    ///
    /// Like the handler, it is cloned for each call, its lane waits for it, and it must not await its own
    /// Flusher.
    pub fn on_failure<F, Fut>(mut self, on_failure: F) -> Self
    where
        T: Clone,
        F: FnOnce(Vec<T>, Failure<E>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.recovery.copy = Some(<[T]>::to_vec);
        self.recovery.on_failure = Some(Box::new(move |items, failure| {
            Box::pin(on_failure.clone()(items, failure))
        }));
        self
    }

    /// Starts the lanes on the current runtime.
    ///
    /// `handler` is cloned for each batch, so it may move what it captures, such as a pool, into its future.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or there is no current tokio runtime with timers.
    pub fn build<H, Fut>(self, handler: H) -> Result<Flusher<T, O, E>, BuildError>
    where
        T: Send + 'static,
        O: Send + Sync + 'static,
        E: Debug + Display + Send + Sync + 'static,
        H: FnOnce(Batch<T>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<O, E>> + Send + 'static,
    {
        let runtime = self.check().and_then(|()| runtime_with_timers());
        let name = Arc::clone(&self.name);
        let runtime = runtime.map_err(|problem| BuildError { name, problem })?;
        let flusher = self.start(handler, |worker| drop(runtime.spawn(worker.run())));
        registry::add_flusher(flusher.lanes());
        Ok(flusher)
    }

    fn check(&self) -> Result<(), String> {
        if self.name.is_empty() {
            return Err("`name` must not be empty".into());
        }
        in_range("lanes", self.lanes, 1..=MAX_LANES)?;
        let sizes = 1..=Semaphore::MAX_PERMITS / self.lanes;
        in_range("max_batch_size", self.max_batch_size, sizes.clone())?;
        in_range("queue_capacity", self.queue_capacity, sizes)?;
        in_range("window", self.window, Duration::ZERO..=MAX_DELAY)?;
        in_range("backoff", self.recovery.backoff, Duration::ZERO..=MAX_DELAY)
    }

    pub(super) fn start<H: Clone>(
        self,
        handler: H,
        mut spawn: impl FnMut(Worker<T, O, E, H>),
    ) -> Flusher<T, O, E> {
        let limits = Limits {
            batch_size: self.max_batch_size.min(self.queue_capacity),
            capacity: self.queue_capacity,
            window: self.window,
        };
        let flusher = Flusher::new(Arc::new(Lanes::new(
            self.name, self.lanes, limits, self.key,
        )));
        let recovery = Arc::new(self.recovery);
        for index in 0..self.lanes {
            spawn(Worker {
                handler: handler.clone(),
                lanes: Arc::clone(flusher.lanes()),
                index,
                recovery: Arc::clone(&recovery),
            });
        }
        flusher
    }
}

fn in_range<V: PartialOrd + Debug>(
    setting: &str,
    value: V,
    range: RangeInclusive<V>,
) -> Result<(), String> {
    let (least, most) = range.into_inner();
    if value < least {
        Err(format!(
            "`{setting}` must be at least {least:?}, but is {value:?}"
        ))
    } else if value > most {
        Err(format!(
            "`{setting}` must be at most {most:?}, but is {value:?}"
        ))
    } else {
        Ok(())
    }
}

fn runtime_with_timers() -> Result<Handle, String> {
    let runtime = Handle::try_current()
        .map_err(|_| "`build` must be called inside a tokio runtime, which runs the lanes")?;
    // Tokio tells of missing timers only by panicking. Better here than in a lane that holds items.
    std::panic::catch_unwind(|| drop(tokio::time::sleep(Duration::ZERO)))
        .map_err(|_| "the tokio runtime has no timers: call `enable_time` on its builder")?;
    Ok(runtime)
}

impl<T, O, E> Debug for Builder<T, O, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.name)
            .field("max_batch_size", &self.max_batch_size)
            .field("window", &self.window)
            .field("queue_capacity", &self.queue_capacity)
            .field("lanes", &self.lanes)
            .field("retries", &self.recovery.retries)
            .finish_non_exhaustive()
    }
}
