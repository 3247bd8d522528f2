//! The snapshots that users read.

use std::fmt::{self, Display, Formatter};

/// All stats at one moment. It displays as a line for each function and Flusher.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// In order of name.
    pub functions: Vec<FunctionStats>,
    /// Oldest first. A Flusher is listed while it has a handle or is draining.
    pub flushers: Vec<FlusherStats>,
}

/// Totals since the process started, for all functions of one name.
///
/// A call is counted when its batch ends, and a cache hit when its request scope does. A call that
/// goes straight to the body (switched off, re-entrant or outside tokio) is not counted.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FunctionStats {
    /// The `name` option, or the function's path.
    pub name: String,
    /// Calls that joined a batch or hit the request cache.
    pub calls: u64,
    /// Calls whose key another caller was already waiting for.
    pub merged_calls: u64,
    /// Batches sent, not counting restarts and re-sent batches.
    pub batches: u64,
    /// Keys in those batches.
    pub keys: u64,
    /// Batches that returned an error, panicked, were abandoned or timed out, sent or not.
    pub failed_batches: u64,
    /// Times that a started batch was sent again, because its runner was dropped or stalled.
    pub restarts: u64,
    /// Times that keys were sent again for callers with no fallback slot: each half of a failed
    /// batch, and each batch that seemed hung or was abandoned.
    pub resent_batches: u64,
    /// Times that a failed batch, or a half of one, was cut in two.
    pub split_batches: u64,
    /// Calls that went to the body because they were alone, or their batch had fewer keys than
    /// `min_batch_size`. They are not among the fallbacks.
    pub unbatched_calls: u64,
    /// Calls that their batch did not answer.
    pub fallbacks: Fallbacks,
    /// Calls answered by the request cache.
    pub cache_hits: u64,
    /// Calls waiting for a batch now, whether or not it has started.
    pub queue_depth: u64,
    /// How many bodies may run at once now: `max_concurrent_fallbacks` if it is set, or else the
    /// adaptive limit for all scopes. Of several runtimes it is the lowest.
    pub fallback_limit: u64,
    /// Scopes in which batching is suspended now, or 1 if it is only for the function as a whole.
    pub suspended_scopes: u64,
    /// Batches of writes that are still running, after ten times `max_wait_ms` or more.
    pub stuck_batches: u64,
    /// Calls for which `verify` compared the batch's answer with the body's.
    pub verified: u64,
    /// Those for which the two differed.
    pub mismatches: u64,
}

/// Calls that fell back, by cause. Callers that share one run of the body each count.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Fallbacks {
    /// The batch outlasted `max_wait_ms`.
    pub timeout: u64,
    /// The batch returned an error, or the wrong number of `positional` values.
    pub error: u64,
    /// The batch panicked.
    pub panic: u64,
    /// The batch lost its runner too often: three times, or up to six for a large one.
    pub abandoned: u64,
    /// The batch had no value for the key.
    pub missing: u64,
    /// The batch had two values for the key. For a write: another item had its `unique_by` value.
    pub duplicate: u64,
    /// Batching was suspended.
    pub suspended: u64,
}

impl Fallbacks {
    /// The sum over all causes.
    #[must_use]
    pub fn total(&self) -> u64 {
        self.by_cause().iter().map(|(_, count)| count).sum()
    }

    fn by_cause(&self) -> [(&'static str, u64); 7] {
        [
            ("timeout", self.timeout),
            ("error", self.error),
            ("panic", self.panic),
            ("abandoned", self.abandoned),
            ("missing", self.missing),
            ("duplicate", self.duplicate),
            ("suspended", self.suspended),
        ]
    }
}

impl Display for Snapshot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for function in &self.functions {
            writeln!(f, "{function}")?;
        }
        for flusher in &self.flushers {
            writeln!(f, "{flusher}")?;
        }
        Ok(())
    }
}

impl Display for FunctionStats {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            calls,
            merged_calls,
            batches,
            keys,
            failed_batches,
            restarts,
            fallbacks,
            cache_hits,
            queue_depth,
            resent_batches,
            split_batches,
            fallback_limit,
            suspended_scopes,
            stuck_batches,
            verified,
            mismatches,
            unbatched_calls,
        } = self;
        write!(
            f,
            "{name}: calls {calls} (merged {merged_calls}, cached {cache_hits}), \
             waiting {queue_depth}, batches {batches} (keys {keys}, failed {failed_batches}, \
             restarts {restarts}), {fallbacks}"
        )?;
        if fallbacks.total() > 0 {
            write!(f, ", fallback limit {fallback_limit}")?;
        }
        if *unbatched_calls > 0 {
            write!(f, ", unbatched {unbatched_calls}")?;
        }
        if resent_batches + split_batches > 0 {
            write!(f, ", re-sent {resent_batches}, split {split_batches}")?;
        }
        if *suspended_scopes > 0 {
            write!(f, ", suspended scopes {suspended_scopes}")?;
        }
        if *stuck_batches > 0 {
            write!(f, ", stuck batches {stuck_batches}")?;
        }
        if *verified > 0 {
            write!(f, ", verified {verified} (mismatches {mismatches})")?;
        }
        Ok(())
    }
}

impl Display for Fallbacks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "fallbacks {}", self.total())?;
        let causes = self.by_cause().into_iter().filter(|(_, count)| *count > 0);
        let causes: Vec<_> = causes
            .map(|(cause, count)| format!("{cause} {count}"))
            .collect();
        if causes.is_empty() {
            return Ok(());
        }
        write!(f, " ({})", causes.join(", "))
    }
}

/// What a [`Flusher`](crate::Flusher) has done since it was built. It displays as one line.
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
    /// Items whose batch has started and not ended, including any that wait to be sent again.
    pub in_flight: u64,
    /// Items whose batch succeeded, less those that the handler rejected.
    pub handled: u64,
    /// Items that were rejected or whose batch failed, after any retries and halving.
    pub failed: u64,
    /// Items given up because a shutdown timed out or the runtime ended.
    pub abandoned: u64,
    /// Batches started, not counting retries or halves.
    pub batches: u64,
    /// Attempts that were made after a back-off.
    pub retries: u64,
    /// Times that a batch, or a half of one, was halved.
    pub splits: u64,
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
            splits,
        } = self;
        write!(
            f,
            "{name}: accepted {accepted} (queued {queue_depth}, in flight {in_flight}, \
             handled {handled}, failed {failed}, abandoned {abandoned}), refused {refused}, \
             batches {batches}, retries {retries}"
        )?;
        if *splits > 0 {
            write!(f, ", splits {splits}")?;
        }
        Ok(())
    }
}
