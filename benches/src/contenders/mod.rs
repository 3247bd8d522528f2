//! Everything that is measured, behind one statically dispatched trait.

mod baselines;
mod peers;
mod setup;

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Result, ensure};
use collapse_runtime::Settings;

pub use self::setup::{Contender, Gather, Setup, find};
use crate::backend::Backend;

/// A running contender.
pub trait Loader<B: Backend>: Send + Sync + 'static {
    /// `None` if the call failed or was refused.
    fn load(&self, key: B::Key) -> impl Future<Output = Option<B::Row>> + Send;
}

/// Fails unless `answer` is the row for `id`.
pub fn check<B: Backend>(id: u64, answer: Option<B::Row>) -> Result<()> {
    // Opaque, or the optimizer would delete a direct call along with its check.
    let answered = black_box(answer).as_ref().map(B::id);
    ensure!(
        answered == Some(id),
        "asked for row {id} and got {answered:?}"
    );
    Ok(())
}

/// A measurement, compiled once for each contender.
pub trait Experiment<B: Backend> {
    type Outcome;

    /// `start` must be called inside the runtime, since some contenders spawn a task.
    fn run<L: Loader<B>>(&self, start: impl FnOnce(&Arc<B>) -> L) -> Result<Self::Outcome>;
}

impl Setup {
    pub fn run<B: Backend, E: Experiment<B>>(self, experiment: &E) -> Result<E::Outcome> {
        let outcome = match self.contender {
            Contender::Direct => experiment.run(|backend| baselines::Direct(backend.clone())),
            Contender::Floor => experiment.run(|backend| baselines::Floor(backend.clone())),
            Contender::Attribute => {
                let mut settings = Settings::new();
                settings.max_batch_size = self.batch_size;
                settings.apply_as_defaults()?;
                experiment.run(|backend| Attribute(backend.clone()))
            }
            Contender::HandWritten => experiment.run(self.per_tenant(baselines::worker)),
            Contender::AsyncGraphql => experiment.run(self.per_tenant(peers::async_graphql)),
            Contender::ScuffleBatching => experiment.run(self.per_tenant(peers::scuffle_batching)),
            Contender::BatchAintOne => {
                experiment.run(|backend| peers::batch_aint_one(backend, self))
            }
            Contender::Dataloader => experiment.run(self.per_tenant(peers::dataloader)),
            Contender::UltraBatch => experiment.run(self.per_tenant(peers::ultra_batch)),
        };
        outcome.map_err(|error| error.context(format!("{} failed", self.contender)))
    }

    fn per_tenant<B: Backend, L>(
        self,
        start: impl Fn(&Arc<B>, Self) -> L,
    ) -> impl FnOnce(&Arc<B>) -> PerTenant<L> {
        move |backend| PerTenant((0..B::TENANTS).map(|_| start(backend, self)).collect())
    }
}

struct Attribute<B>(Arc<B>);

impl<B: Backend> Loader<B> for Attribute<B> {
    fn load(&self, key: B::Key) -> impl Future<Output = Option<B::Row>> + Send {
        self.0.collapsed(key)
    }
}

/// For contenders with no partitions of their own: the cheapest way to give them some.
struct PerTenant<L>(Vec<L>);

impl<B: Backend, L: Loader<B>> Loader<B> for PerTenant<L> {
    fn load(&self, key: B::Key) -> impl Future<Output = Option<B::Row>> + Send {
        self.0[B::tenant(&key)].load(key)
    }
}
