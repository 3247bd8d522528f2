//! The recipe: dynamic batching of CPU-bound work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use collapse_runtime::request_collapser;
use tokio::sync::{Semaphore, oneshot};

use crate::model::{Model, Tokens, Vector};

/// The name of [`Embedder::embed`] in settings and stats.
pub const EMBED: &str = "embed";

/// Texts share a batch if their lengths round up to the same multiple of this.
pub const BUCKET_TOKENS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The caller has waited for `max_wait_ms`. A server would answer 503.
    Overloaded,
    Model(String),
}

pub struct Embedder {
    model: Arc<Model>,
    bucket_tokens: usize,
    cores: Semaphore,
    passes: AtomicUsize,
}

impl Embedder {
    pub fn new(model: &Arc<Model>, cores: usize, bucket_tokens: usize) -> Arc<Self> {
        Arc::new(Self {
            model: model.clone(),
            bucket_tokens,
            cores: Semaphore::new(cores),
            passes: AtomicUsize::new(0),
        })
    }

    /// `main` sets `max_concurrent_batches` to the number of cores. Texts gather while those are
    /// busy, so batches grow with the load and a lone text waits for nothing.
    #[request_collapser(
        name = "embed",
        batch = |texts| self.compute(texts),
        positional,
        // A pass cannot be stopped. So it must not start again when a caller hangs up, and it must
        // count against `max_concurrent_batches` until it ends.
        spawn,
        // Texts of like length go together, so that little is spent on padding.
        partition_by = tokens.len().div_ceil(self.bucket_tokens),
        // The time and memory of a pass follow its tokens, not its texts.
        weight = tokens.len(),
        max_batch_weight = 256,
        // The body needs the same cores as the batch, so falling back to it would only add work.
        max_wait_ms = 10_000,
        on_timeout = || Error::Overloaded,
        on_error = |error| error.clone()
    )]
    pub async fn embed(self: &Arc<Self>, tokens: &[u32]) -> Result<Vector, Error> {
        self.embed_alone(tokens).await
    }

    /// The baseline: a pass for each text, and as many at once as there are cores.
    pub async fn embed_alone(&self, tokens: &[u32]) -> Result<Vector, Error> {
        let _core = self.cores.acquire().await.expect("it is never closed");
        Ok(self.compute(vec![tokens.to_vec()]).await?.remove(0))
    }

    /// The passes of the model since the last call of this.
    pub fn take_passes(&self) -> usize {
        self.passes.swap(0, Relaxed)
    }

    /// One pass, on a thread of rayon's so that tokio's stay free.
    async fn compute(&self, texts: Vec<Tokens>) -> Result<Vec<Vector>, Error> {
        self.passes.fetch_add(1, Relaxed);
        let (model, (sender, receiver)) = (self.model.clone(), oneshot::channel());
        rayon::spawn(move || _ = sender.send(model.embed(&texts)));
        let vectors = receiver.await.expect("rayon runs every job");
        vectors.map_err(|error| Error::Model(error.to_string()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overloaded => f.write_str("the model is overloaded"),
            Self::Model(cause) => write!(f, "the model failed: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
