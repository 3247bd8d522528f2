//! All that the engine asks of tokio, so that the model checker can stand in for it.

#[cfg_attr(all(test, collapse_loom), path = "simulated.rs")]
#[cfg_attr(not(all(test, collapse_loom)), path = "tokio.rs")]
mod provider;

pub(super) use self::provider::*;
