//! Who is measured, and with which settings.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;

use crate::sampling::Series;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contender {
    /// The one-key function.
    Direct,
    /// A direct call and one wake: the least that any batcher can cost.
    Floor,
    /// A worker task behind a channel.
    HandWritten,
    /// `#[request_collapser]`.
    Attribute,
    AsyncGraphql,
    ScuffleBatching,
    BatchAintOne,
    Dataloader,
    UltraBatch,
}

impl Contender {
    pub fn is_crate_that_dedups(self) -> bool {
        use Contender::*;
        matches!(
            self,
            AsyncGraphql | ScuffleBatching | Dataloader | UltraBatch
        )
    }

    pub fn on_defaults(self) -> Setup {
        Setup {
            contender: self,
            batch_size: None,
            gather: Gather::Default,
        }
    }

    /// The settings that may cost least CPU. Which does depends on the load, so all are tried.
    pub fn for_throughput(self, batch_size: usize) -> Vec<Setup> {
        let delay = |ms| Gather::Delay(Duration::from_millis(ms));
        let candidates = match self {
            // A full batch leaves at once. Otherwise a longer delay makes larger batches and fewer
            // timers, and waiting is free, since only CPU time counts.
            Self::AsyncGraphql | Self::ScuffleBatching | Self::UltraBatch => {
                vec![delay(1), delay(5)]
            }
            // Its `Size` policy is left out: it would never send the last batch.
            Self::BatchAintOne => vec![Gather::Immediate, Gather::Balanced, delay(1)],
            // Every caller pays for every yield, but too few make small batches.
            Self::Dataloader => vec![Gather::Yields(1), Gather::Yields(10)],
            // tokio runs a woken worker next, so without a yield it may find one call each time.
            Self::HandWritten => vec![Gather::Default, Gather::Yields(1)],
            Self::Direct | Self::Floor | Self::Attribute => {
                vec![Gather::Default]
            }
        };
        let setup = |gather| Setup {
            contender: self,
            batch_size: Some(batch_size),
            gather,
        };
        candidates.into_iter().map(setup).collect()
    }

    /// The shortest wait that still batches, where that is not the default.
    pub fn for_latency(self) -> Option<Setup> {
        let gather = match self {
            Self::AsyncGraphql | Self::ScuffleBatching | Self::UltraBatch => {
                Gather::Delay(Duration::ZERO)
            }
            Self::Dataloader => Gather::Yields(1),
            _ => return None,
        };
        Some(Setup {
            gather,
            ..self.on_defaults()
        })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Direct => "direct",
            Self::Floor => "floor",
            Self::HandWritten => "hand-written",
            Self::Attribute => "the attribute",
            Self::AsyncGraphql => "async-graphql",
            Self::ScuffleBatching => "scuffle-batching",
            Self::BatchAintOne => "batch-aint-one (no dedup)",
            Self::Dataloader => "dataloader",
            Self::UltraBatch => "ultra-batch (caches)",
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    pub contender: Contender,
    /// `None` leaves this and the contender's other limits at their defaults.
    pub batch_size: Option<usize>,
    pub gather: Gather,
}

/// How a contender waits for a batch to fill.
#[derive(Clone, Copy, PartialEq)]
pub enum Gather {
    Default,
    Delay(Duration),
    Yields(usize),
    Immediate,
    Balanced,
}

impl fmt::Display for Gather {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Delay(delay) => write!(f, "delay {} ms", delay.as_millis()),
            Self::Yields(count) => write!(f, "yield count {count}"),
            Self::Immediate => f.write_str("`Immediate`"),
            Self::Balanced => f.write_str("`Balanced`"),
        }
    }
}

/// The first series of `contender`, if it ran.
pub fn find<R>(all: &[Series<Setup, R>], contender: Contender) -> Option<&Series<Setup, R>> {
    all.iter()
        .find(|series| series.entry.contender == contender)
}
