//! Simulated databases. Every contender stands in front of the same one.

mod instant;
mod pooled;

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::instant::{Numbers, Profiles, Tenants};
pub use self::pooled::Pooled;

/// A table with one row for every id.
pub trait Backend: Send + Sync + 'static {
    type Key: Clone + Debug + Eq + Hash + Send + Sync + 'static;
    type Row: Clone + Send + Sync + 'static;

    /// Keys of different tenants may not share a batch.
    const TENANTS: usize = 1;

    fn key(id: u64) -> Self::Key;

    fn row(key: &Self::Key) -> Self::Row;

    /// The id whose key gave this row: how answers are checked.
    fn id(row: &Self::Row) -> u64;

    fn tenant(_: &Self::Key) -> usize {
        0
    }

    fn tally(&self) -> &Tally;

    /// Waits as long as a query takes.
    fn round_trip(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// [`one`](Self::one) under the attribute. Each backend writes it out on concrete types, as
    /// users do.
    fn collapsed(&self, key: Self::Key) -> impl Future<Output = Option<Self::Row>> + Send;

    fn one(&self, key: Self::Key) -> impl Future<Output = Option<Self::Row>> + Send {
        async move {
            self.round_trip().await;
            Some(Self::row(&key))
        }
    }

    fn many(
        &self,
        keys: &[Self::Key],
    ) -> impl Future<Output = HashMap<Self::Key, Self::Row>> + Send {
        async move {
            self.batch_round_trip().await;
            let tenant = Self::tenant(&keys[0]);
            let visible = keys
                .iter()
                .inspect(|key| assert_eq!(Self::tenant(key), tenant));
            visible.map(|key| (key.clone(), Self::row(key))).collect()
        }
    }

    /// For peers that need not pay for the slice or the map of [`many`](Self::many).
    fn batch_round_trip(&self) -> impl Future<Output = ()> + Send {
        self.tally().batches.fetch_add(1, Relaxed);
        self.round_trip()
    }

    /// The body of [`collapsed`](Self::collapsed).
    fn fall_back(&self, key: Self::Key) -> impl Future<Output = Option<Self::Row>> + Send {
        self.tally().fallbacks.fetch_add(1, Relaxed);
        self.one(key)
    }
}

/// Direct calls are not counted: a shared counter would cost more than they do.
#[derive(Default)]
#[repr(align(128))] // Writing it must not evict what callers read.
pub struct Tally {
    batches: AtomicU64,
    fallbacks: AtomicU64,
}

impl Tally {
    pub fn batches(&self) -> u64 {
        self.batches.load(Relaxed)
    }

    pub fn fallbacks(&self) -> u64 {
        self.fallbacks.load(Relaxed)
    }
}
