//! Observing does no harm: neither to the application's logs, nor to callers when an observer panics.

mod filters;
mod panics;
mod saboteur;

use std::sync::{Mutex, PoisonError};

use tokio::runtime::Builder;
use tracing::Subscriber;

/// Runs `work` on a paused clock, with `subscriber` as the only one in the process. A second one
/// would change what `tracing` caches for each callsite, and so hide a filter's faults.
fn observed_by<T>(subscriber: impl Subscriber + Send + Sync, work: impl Future<Output = T>) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    tracing::subscriber::with_default(subscriber, || {
        let mut runtime = Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(work)
    })
}
