//! Turns a panic in the user's code into its message.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

/// Runs `step`, or gives the message of its panic. Whatever `step` was changing must not be used again.
pub(crate) fn catch<R>(step: impl FnOnce() -> R) -> Result<R, Arc<str>> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|payload| {
        let formatted = || payload.downcast_ref::<String>().map(String::as_str);
        let literal = payload.downcast_ref::<&str>().copied();
        literal
            .or_else(formatted)
            .unwrap_or("(not a string)")
            .into()
    })
}

/// Awaits `future`, or gives the message of its panic.
pub(crate) async fn catch_async<F: Future>(future: F) -> Result<F::Output, Arc<str>> {
    let mut future = pin!(future);
    poll_fn(|cx| match catch(|| future.as_mut().poll(cx)) {
        Ok(poll) => poll.map(Ok),
        Err(message) => Poll::Ready(Err(message)),
    })
    .await
}

/// Drops the user's values. A panic in one's `Drop` must not end a task that others wait for.
pub(crate) fn discard<T>(values: T) {
    let _reported_by_the_panic_hook = catch(|| drop(values));
}
