//! Snapshots of one Flusher, and of all that are alive.

use std::fmt::{self, Display, Formatter};
use std::sync::{Arc, LazyLock, Weak};

use crate::sync::Mutex;

/// What a [`Flusher`](super::Flusher) has done since it was built. It displays as one line.
///
/// In every snapshot, `accepted` is the sum of `queue_depth`, `in_flight`, `handled`, `failed` and
/// `abandoned`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FlusherStats {
    /// The Flusher's name.
    pub name: String,
    /// Items taken in.
    pub accepted: u64,
    /// Items handed back, because the Flusher was full or closed.
    pub refused: u64,
    /// Items that now wait for their batch to start.
    pub queue_depth: u64,
    /// Items whose batch has started and not ended, including any that wait for a retry.
    pub in_flight: u64,
    /// Items whose batch succeeded.
    pub handled: u64,
    /// Items whose batch failed, after any retries.
    pub failed: u64,
    /// Items given up because a shutdown timed out or the runtime ended.
    pub abandoned: u64,
    /// Batches started, not counting retries.
    pub batches: u64,
    /// Attempts at a batch after its first.
    pub retries: u64,
}

impl Display for FlusherStats {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            accepted,
            refused,
            queue_depth,
            in_flight,
            handled,
            failed,
            abandoned,
            batches,
            retries,
        } = self;
        write!(
            f,
            "{name}: accepted {accepted} (queued {queue_depth}, in flight {in_flight}, \
             handled {handled}, failed {failed}, abandoned {abandoned}), refused {refused}, \
             batches {batches}, retries {retries}"
        )
    }
}

/// A Flusher, whatever its types.
pub(super) trait Source {
    fn stats(&self) -> FlusherStats;
}

static FLUSHERS: LazyLock<Mutex<Vec<Weak<dyn Source + Send + Sync>>>> =
    LazyLock::new(Mutex::default);

pub(super) fn register(flusher: &Arc<impl Source + Send + Sync + 'static>) {
    let flusher = Arc::downgrade(flusher);
    let mut flushers = FLUSHERS.lock();
    flushers.retain(|flusher| flusher.strong_count() > 0);
    flushers.push(flusher);
}

/// A snapshot of each Flusher that has a handle or is still draining, oldest first.
pub(crate) fn all_stats() -> Vec<FlusherStats> {
    // Upgraded outside the lock: ours may be the last reference, and dropping that runs user code.
    let flushers = FLUSHERS.lock().clone();
    let alive = flushers.iter().filter_map(Weak::upgrade);
    alive.map(|flusher| flusher.stats()).collect()
}

#[cfg(all(test, not(collapse_loom)))]
mod tests {
    use super::*;
    use crate::Flusher;

    #[tokio::test(start_paused = true)]
    async fn lists_live_flushers_and_forgets_dead_ones() {
        let build = |name| {
            Flusher::<u8>::builder()
                .name(name)
                .build(|_| async { Ok(()) })
                .unwrap()
        };
        let kept = build("kept");
        kept.push(1).await.unwrap();
        for _ in 0..100 {
            drop(build("dropped"));
            tokio::task::yield_now().await;
        }

        let mut listed = all_stats();
        listed.retain(|stats| ["kept", "dropped"].contains(&stats.name.as_str()));
        assert_eq!(listed, [kept.stats()]);
        assert!(FLUSHERS.lock().len() < 10);
    }
}
