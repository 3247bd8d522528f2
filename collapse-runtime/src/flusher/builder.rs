//! Settings, their checks, and the start of the lanes.

use std::fmt::{self, Debug, Display, Formatter};
use std::hash::{BuildHasher, Hash};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::lanes::{KeyHash, Lanes, Weigh};
use super::limits::{Limits, MAX_DELAY, max_capacity};
use super::recovery::Recovery;
use super::worker::Worker;
use super::{Batch, BoxError, BuildError, Failure, Flusher};
use crate::registry;

const MAX_LANES: usize = 4096;

/// The settings of a [`Flusher`], from [`Flusher::builder`]. They are checked by [`build`](Self::build).
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<T, O = (), E = BoxError> {
    name: Arc<str>,
    limits: Limits,
    lanes: usize,
    key: Option<KeyHash<T>>,
    weigh: Option<Weigh<T>>,
    recovery: Recovery<T, O, E>,
}

impl<T, O, E> Builder<T, O, E> {
    pub(super) fn new() -> Self {
        Self {
            name: std::any::type_name::<T>().into(),
            limits: Limits::DEFAULT,
            lanes: 1,
            key: None,
            weigh: None,
            recovery: Recovery::NONE,
        }
    }

    /// The name in [settings](crate::settings::FlusherSettings), stats, metrics and logs. By default, that of
    /// the item's type.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into().into();
        self
    }

    /// The most items in a batch: 500 by default. A full batch leaves as soon as its lane is free.
    pub fn max_batch_size(mut self, items: usize) -> Self {
        self.limits.max_batch_size = items;
        self
    }

    /// The most that a batch's items may weigh together, in bytes or any other unit: no limit by default.
    /// A heavier item goes alone.
    ///
    /// `weight` is called once for each item, by the producer.
    pub fn max_batch_weight(
        mut self,
        limit: usize,
        weight: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.limits.max_batch_weight = limit;
        self.weigh = Some(Box::new(weight));
        self
    }

    /// How long a batch waits to fill, from its oldest item: 50 ms by default, a year at most.
    ///
    /// With zero, a batch is whatever gathered while the one before it ran.
    pub fn window(mut self, window: Duration) -> Self {
        self.limits.window = window;
        self
    }

    /// The most items that each lane queues, besides the batch that it is running: 10,000 by default.
    /// Memory is allocated only as items arrive.
    pub fn queue_capacity(mut self, items: usize) -> Self {
        self.limits.queue_capacity = items;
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
    /// The first waits for `backoff`, and the wait then doubles until it reaches
    /// [`max_backoff`](Self::max_backoff). Newer items stay behind the batch. A panic is not retried. The
    /// handler must be safe to repeat after an error.
    pub fn retries(mut self, retries: u32, backoff: Duration) -> Self
    where
        T: Clone,
    {
        self.recovery.copy = Some(<[T]>::to_vec);
        self.limits.retries.most = Some(retries);
        self.limits.retries.backoff = backoff;
        self
    }

    /// Where the wait between retries stops doubling: 30 s by default. It is also about how long a lane
    /// may stay idle after an outage has ended.
    pub fn max_backoff(mut self, max_backoff: Duration) -> Self {
        self.limits.retries.max_backoff = max_backoff;
        self
    }

    /// Spends the [`retries`](Self::retries) only on errors for which `is_passing` is true. Others fail
    /// their batch at once.
    pub fn retry_if(mut self, is_passing: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.recovery.retry_if = Some(Box::new(is_passing));
        self
    }

    /// Halves a batch after an error for which `blames_items` is true, and so on with each half that
    /// fails, until the items at fault fail alone. The halves go in order, at once, before newer items.
    ///
    /// Such an error must mean that nothing was written. A lone item is not retried after it, unless
    /// [`retry_if`](Self::retry_if) asks for that.
    pub fn split_if(mut self, blames_items: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self
    where
        T: Clone,
    {
        self.recovery.copy = Some(<[T]>::to_vec);
        self.recovery.split_if = Some(Box::new(blames_items));
        self
    }

    /// For a handler whose output tells of each item, as a bulk API's reply does. `rejection` gets the
    /// output and the index of each item in turn. An item for which it gives an error fails alone, and the
    /// others are handled.
    pub fn reject_items(
        mut self,
        rejection: impl Fn(&O, usize) -> Option<E> + Send + Sync + 'static,
    ) -> Self {
        self.recovery.reject_items = Some(Box::new(rejection));
        self
    }

    /// Spends the [`retries`](Self::retries) on [rejected](Self::reject_items) items too, if `is_passing` is
    /// true of their error. Only they are sent again, before any newer batch.
    ///
    /// They are then written after the later items of their own batch. So this cannot be combined with
    /// [`route_by`](Self::route_by), whose purpose is order.
    pub fn retry_rejected_if(
        mut self,
        is_passing: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.recovery.retry_rejected_if = Some(Box::new(is_passing));
        self
    }

    /// Receives the items of each batch that has failed for good, by error or by panic, and the cause.
    /// A [rejected](Self::reject_items) item comes alone, with its own. Without this they are dropped.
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
    /// If a setting is out of range, options do not go together, or there is no current tokio runtime with timers.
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
        registry::add_flusher(&flusher.lanes().name, flusher.lanes());
        Ok(flusher)
    }

    fn check(&self) -> Result<(), String> {
        if self.name.is_empty() {
            return Err("`name` must not be empty".into());
        }
        in_range("lanes", self.lanes, 1..=MAX_LANES)?;
        let limits = &self.limits;
        let sizes = 1..=max_capacity(self.lanes);
        in_range("max_batch_size", limits.max_batch_size, sizes.clone())?;
        in_range("queue_capacity", limits.queue_capacity, sizes)?;
        in_range("max_batch_weight", limits.max_batch_weight, 1..=usize::MAX)?;
        for (setting, delay) in [
            ("window", limits.window),
            ("backoff", limits.retries.backoff),
            ("max_backoff", limits.retries.max_backoff),
        ] {
            in_range(setting, delay, Duration::ZERO..=MAX_DELAY)?;
        }
        self.clash().map_or(Ok(()), |clash| Err(clash.into()))
    }

    fn clash(&self) -> Option<&'static str> {
        let has_retries = self.limits.retries.most.is_some();
        let retries_rejected = self.recovery.retry_rejected_if.is_some();
        Some(if self.recovery.retry_if.is_some() && !has_retries {
            "`retry_if` does nothing without `retries`"
        } else if retries_rejected && !has_retries {
            "`retry_rejected_if` does nothing without `retries`"
        } else if retries_rejected && self.recovery.reject_items.is_none() {
            "`retry_rejected_if` does nothing without `reject_items`"
        } else if retries_rejected && self.key.is_some() {
            "`retry_rejected_if` would write an item after later ones of its key, whose order \
             `route_by` promises: remove one, or have the handler return an error to retry the whole batch"
        } else {
            return None;
        })
    }

    pub(super) fn start<H: Clone>(
        self,
        handler: H,
        mut spawn: impl FnMut(Worker<T, O, E, H>),
    ) -> Flusher<T, O, E> {
        let lanes = Lanes::new(self.name, self.lanes, self.limits, self.key, self.weigh);
        let flusher = Flusher::new(Arc::new(lanes));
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
            .field("max_batch_size", &self.limits.max_batch_size)
            .field("window", &self.limits.window)
            .field("queue_capacity", &self.limits.queue_capacity)
            .field("lanes", &self.lanes)
            .field("retries", &self.limits.retries.most.unwrap_or(0))
            .finish_non_exhaustive()
    }
}
