//! The flags that every section takes.

use std::num::NonZeroUsize;

use clap::{Args, ValueEnum};

use crate::contenders::Contender;

#[derive(Args)]
pub struct Options {
    /// Run these contenders alone. A target that needs another is left out.
    #[arg(long, global = true, value_delimiter = ',', value_name = "CONTENDERS")]
    pub only: Vec<Contender>,
    /// Runs of each contender, taken in turn.
    #[arg(long, global = true, default_value = "5")]
    pub repetitions: NonZeroUsize,
}

impl Options {
    pub fn includes(&self, contender: Contender) -> bool {
        self.only.is_empty() || self.only.contains(&contender)
    }

    pub fn contenders(&self) -> impl Iterator<Item = Contender> {
        let all = Contender::value_variants().iter().copied();
        all.filter(|contender| self.includes(*contender))
    }
}
