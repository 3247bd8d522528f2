//! The crates.io releases. Each gets its rows in the form that costs it least.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use async_graphql::dataloader as graphql;
use batch_aint_one::{Batcher, BatchingPolicy, Limits, OnFull};

use super::{Gather, Loader, Setup};
use crate::backend::Backend;

/// A backend, as each peer's trait wants it.
pub struct Source<B>(Arc<B>);

impl<B> Clone for Source<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// With its default timer, from async-io: the `tokio-timer` feature rounds delays up to a tick.
pub fn async_graphql<B: Backend>(backend: &Arc<B>, setup: Setup) -> impl Loader<B> + use<B> {
    let mut loader = graphql::DataLoader::new(Source(backend.clone()), tokio::spawn);
    // It has no cache, but this also skips looking in it.
    loader.enable_all_cache(false);
    if let Some(size) = setup.batch_size {
        loader = loader.max_batch_size(size);
    }
    if let Gather::Delay(delay) = setup.gather {
        loader = loader.delay(delay);
    }
    loader
}

impl<B: Backend> graphql::Loader<B::Key> for Source<B> {
    type Value = B::Row;
    type Error = Infallible;

    async fn load(&self, keys: &[B::Key]) -> Result<HashMap<B::Key, B::Row>, Infallible> {
        Ok(self.0.many(keys).await)
    }
}

impl<B: Backend> Loader<B> for graphql::DataLoader<Source<B>> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        self.load_one(key).await.ok()?
    }
}

pub fn scuffle_batching<B: Backend>(backend: &Arc<B>, setup: Setup) -> impl Loader<B> + use<B> {
    let mut builder = scuffle_batching::DataLoader::builder();
    if let Some(size) = setup.batch_size {
        builder = builder.batch_size(size);
    }
    if let Gather::Delay(delay) = setup.gather {
        builder = builder.delay(delay);
    }
    builder.build(Source(backend.clone()))
}

impl<B: Backend> scuffle_batching::DataLoaderFetcher for Source<B> {
    type Key = B::Key;
    type Value = B::Row;

    async fn load(&self, keys: HashSet<B::Key>) -> Option<HashMap<B::Key, B::Row>> {
        self.0.batch_round_trip().await;
        let rows = keys.into_iter().map(|key| {
            let row = B::row(&key);
            (key, row)
        });
        Some(rows.collect())
    }
}

impl<B: Backend> Loader<B> for scuffle_batching::DataLoader<Source<B>> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        self.load(key).await.ok()?
    }
}

/// It has no default policy; `Immediate` is the one that needs no number.
pub fn batch_aint_one<B: Backend>(backend: &Arc<B>, setup: Setup) -> impl Loader<B> + use<B> {
    let limits = setup.batch_size.map_or_else(Limits::default, |size| {
        // By default it refuses calls beyond twenty batches' worth.
        Limits::builder()
            .max_batch_size(size)
            .max_key_queued_items(1 << 20)
            .build()
    });
    let policy = match (setup.gather, setup.batch_size) {
        (Gather::Delay(delay), _) => BatchingPolicy::Duration(delay, OnFull::Process),
        (Gather::Balanced, Some(min_size_hint)) => BatchingPolicy::Balanced { min_size_hint },
        _ => BatchingPolicy::Immediate,
    };
    Batcher::builder()
        .name("bench")
        .processor(Source(backend.clone()))
        .limits(limits)
        .batching_policy(policy)
        .build()
}

impl<B: Backend> batch_aint_one::Processor for Source<B> {
    /// The tenant.
    type Key = usize;
    type Input = B::Key;
    type Output = B::Row;
    type Error = Infallible;
    type Resources = ();

    async fn acquire_resources(&self, _: usize) -> Result<(), Infallible> {
        Ok(())
    }

    async fn process(
        &self,
        _: usize,
        keys: impl Iterator<Item = B::Key> + Send,
        (): (),
    ) -> Result<Vec<B::Row>, Infallible> {
        self.0.batch_round_trip().await;
        Ok(keys.map(|key| B::row(&key)).collect())
    }
}

impl<B: Backend> Loader<B> for Batcher<Source<B>> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        self.add(B::tenant(&key), key).await.ok()
    }
}

pub fn dataloader<B: Backend>(backend: &Arc<B>, setup: Setup) -> impl Loader<B> + use<B> {
    let mut loader = dataloader::non_cached::Loader::new(Source(backend.clone()));
    if let Some(size) = setup.batch_size {
        loader = loader.with_max_batch_size(size);
    }
    if let Gather::Yields(count) = setup.gather {
        loader = loader.with_yield_count(count);
    }
    loader
}

impl<B: Backend> dataloader::BatchFn<B::Key, B::Row> for Source<B> {
    async fn load(&mut self, keys: &[B::Key]) -> HashMap<B::Key, B::Row> {
        self.0.many(keys).await
    }
}

impl<B: Backend> Loader<B> for dataloader::non_cached::Loader<B::Key, B::Row, Source<B>> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        self.try_load(key).await.ok()
    }
}

/// Its cache cannot be turned off: it keeps every row, and answers a repeated key from memory.
pub fn ultra_batch<B: Backend>(backend: &Arc<B>, setup: Setup) -> impl Loader<B> + use<B> {
    let mut builder = ultra_batch::BatchFetcher::build(Source(backend.clone()));
    if setup.batch_size.is_some() {
        builder = builder.eager_batch_size(setup.batch_size);
    }
    if let Gather::Delay(delay) = setup.gather {
        builder = builder.delay_duration(delay);
    }
    builder.finish()
}

impl<B: Backend> ultra_batch::Fetcher for Source<B> {
    type Key = B::Key;
    type Value = B::Row;
    type Error = Infallible;

    async fn fetch(
        &self,
        keys: &[B::Key],
        rows: &mut ultra_batch::Cache<'_, B::Key, B::Row>,
    ) -> Result<(), Infallible> {
        self.0.batch_round_trip().await;
        for key in keys {
            rows.insert(key.clone(), B::row(key));
        }
        Ok(())
    }
}

impl<B: Backend> Loader<B> for ultra_batch::BatchFetcher<Source<B>> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        self.load(key).await.ok()
    }
}
