//! The handle that producers hold.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;
use std::time::Duration;

use super::drain::Drain;
use super::ending::Fate;
use super::lanes::Lanes;
use super::{BoxError, Builder, FlushError, FlusherStats, PushError, ShutdownError, SubmitError};

/// Queues items, and gives them to a handler when enough have gathered or enough time has passed.
///
/// `T` is the item, and the handler returns `Result<O, E>`. Clones are cheap and share one queue.
///
/// ```
/// use collapse_runtime::{Batch, Flusher};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let flusher: Flusher<&str, String> = Flusher::builder()
///     .max_batch_size(2)
///     .build(|batch: Batch<&str>| async move { Ok(batch.join(" ")) })?;
///
/// flusher.push("hello").await?;
/// let (line, index) = flusher.submit("world").await?;
/// assert_eq!((line.as_str(), index), ("hello world", 1));
///
/// flusher.shutdown().await?;
/// # Ok(())
/// # }
/// ```
///
/// # Delivery
///
/// Each lane is a task on the runtime that was current at [`build`](Builder::build), and runs one batch
/// at a time. While that runtime lives, an accepted item reaches the handler exactly once, retries
/// and halving aside, unless [`shutdown_timeout`](Self::shutdown_timeout) hands it back. If the handler fails or
/// panics, that is logged and counted, and the lane goes on.
///
/// The queue is in memory: a crash loses what is in it. Only [`submit`](Self::submit) tells that a given
/// item was written.
///
/// # Ending
///
/// Dropping the last handle drains the queue in the background, but a runtime does not wait for that.
/// Call [`shutdown`](Self::shutdown) before `main` returns.
///
/// # Deadlock
///
/// A handler must not await its own Flusher, which may be waiting for that handler.
pub struct Flusher<T, O = (), E = BoxError> {
    inlet: Arc<Inlet<T, O, E>>,
}

/// Shared by the handles and not by the workers, so that it is dropped with the last handle.
struct Inlet<T, O, E>(Arc<Lanes<T, O, E>>);

impl<T, O, E> Drop for Inlet<T, O, E> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<T, O, E> Flusher<T, O, E> {
    /// Starts from the default settings.
    pub fn builder() -> Builder<T, O, E> {
        Builder::new()
    }

    pub(super) fn new(lanes: Arc<Lanes<T, O, E>>) -> Self {
        Self {
            inlet: Arc::new(Inlet(lanes)),
        }
    }

    pub(super) fn lanes(&self) -> &Arc<Lanes<T, O, E>> {
        &self.inlet.0
    }

    /// Enqueues `item`, first waiting for room if need be. Waiting producers get room in turn.
    ///
    /// Pushes that are under way at once, as in `join_all`, may be accepted in any order. Where order
    /// matters, await each in turn, or use [`submit`](Self::submit).
    ///
    /// # Errors
    ///
    /// [`PushError::Closed`], with the item, if the Flusher is closed or closes during the wait.
    ///
    /// # Cancel safety
    ///
    /// A cancelled `push` has enqueued nothing, and drops the item.
    pub async fn push(&self, item: T) -> Result<(), PushError<T>> {
        self.lanes().push(item).await
    }

    /// Enqueues `item` if there is room now. It needs no runtime, so any thread may call it.
    ///
    /// # Errors
    ///
    /// [`PushError::Full`] or [`PushError::Closed`], with the item.
    pub fn try_push(&self, item: T) -> Result<(), PushError<T>> {
        self.lanes().try_push(item)
    }

    /// Enqueues `item` as [`push`](Self::push) does, and waits for its batch. Returns the handler's output
    /// and the item's index in that batch. If the item was sent again in a smaller batch, both are of that
    /// one.
    ///
    /// It does not hurry the batch, so it may wait a whole [`window`](Builder::window).
    ///
    /// A lane accepts submits in the order in which they were first polled. One that has waited for room
    /// and is no longer being polled is passed after 10 ms.
    ///
    /// # Errors
    ///
    /// If the item is refused, rejected by the handler or abandoned, or its batch fails.
    ///
    /// # Cancel safety
    ///
    /// Once the item is accepted, cancelling stops only the waiting. Before that, it is as for `push`.
    pub async fn submit(&self, item: T) -> Result<(Arc<O>, usize), SubmitError<T, E>> {
        let ticket = self.lanes().submit(item).await;
        let mut ticket = ticket.map_err(|refused| SubmitError::Closed(refused.into_inner()))?;
        loop {
            match ticket.fate().await {
                Fate::Handled(output) => return Ok((output, ticket.index)),
                Fate::Failed(failure) => return Err(SubmitError::Failed(failure)),
                Fate::Abandoned => return Err(SubmitError::Abandoned),
                Fate::SentAgain(next) => ticket = next,
            }
        }
    }

    /// Delivers all that was accepted before this call, without waiting for the window, and returns when
    /// the handler has finished with it.
    ///
    /// # Errors
    ///
    /// If any of those items was abandoned or failed, however long ago. A failure is left out once a
    /// flush has returned it, so that one bad batch does not fail every later flush; flushes that overlap
    /// all report it.
    ///
    /// # Cancel safety
    ///
    /// Cancelling stops only the waiting. The next flush reports what this one would have.
    pub async fn flush(&self) -> Result<(), FlushError<E>> {
        let mut drain = Drain::begin(self.lanes());
        drain.wait().await;
        drain.end_flush()
    }

    /// Refuses new items from every handle, and returns when the handler has finished with the rest.
    ///
    /// # Errors
    ///
    /// As [`flush`](Self::flush). If the runtime has ended, the error holds the items that were queued.
    ///
    /// # Cancel safety
    ///
    /// Cancelling stops only the waiting: the Flusher stays closed and goes on draining.
    pub async fn shutdown(&self) -> Result<(), ShutdownError<T, E>> {
        self.lanes().close();
        let mut drain = Drain::begin(self.lanes());
        drain.wait().await;
        drain.end_shutdown()
    }

    /// As [`shutdown`](Self::shutdown), but after `timeout` it takes back every item that the handler
    /// does not have, and returns.
    ///
    /// A handler that is running is never interrupted in mid-write. It goes on in the background, with no
    /// further retry.
    ///
    /// # Errors
    ///
    /// As `shutdown`, or if time ran out. [`ShutdownError::into_inner`] gives the items.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub async fn shutdown_timeout(&self, timeout: Duration) -> Result<(), ShutdownError<T, E>> {
        self.lanes().close();
        let mut drain = Drain::begin(self.lanes());
        // What the lanes still hold says more than whether time ran out.
        let _ = tokio::time::timeout(timeout, drain.wait()).await;
        drain.end_shutdown()
    }

    /// A snapshot of the counts so far.
    pub fn stats(&self) -> FlusherStats {
        self.lanes().stats()
    }
}

impl<T, O, E> Clone for Flusher<T, O, E> {
    fn clone(&self) -> Self {
        Self {
            inlet: Arc::clone(&self.inlet),
        }
    }
}

impl<T, O, E> Debug for Flusher<T, O, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flusher")
            .field("name", &self.lanes().name)
            .field("lanes", &self.lanes().all.len())
            .finish_non_exhaustive()
    }
}
