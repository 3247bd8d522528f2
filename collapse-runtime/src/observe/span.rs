//! Spans that cannot panic.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::field::Empty;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::{Level, Span};

use super::contained::contained;
use crate::rt::Mutex;

/// The target of a collapsed function's spans and logs.
pub(super) const TARGET: &str = "collapse_runtime::collapser";

#[inline]
fn is_traced() -> bool {
    Level::INFO <= STATIC_MAX_LEVEL && Level::INFO <= LevelFilter::current()
}

/// A span whose subscriber may panic when it is opened, entered, left or closed.
pub(crate) struct ContainedSpan(Span);

impl ContainedSpan {
    pub(crate) fn open(open: impl FnOnce() -> Span) -> Self {
        Self(contained(open).unwrap_or_else(Span::none))
    }

    /// The current span, for a batch to link to later. `None` if no batch would have a span.
    pub(crate) fn of_caller() -> Option<Box<Self>> {
        is_traced().then(|| Box::new(Self::open(Span::current)))
    }

    pub(super) fn id(&self) -> Option<tracing::Id> {
        self.0.id()
    }

    pub(crate) fn in_scope<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Entered<'a>(&'a Span);

        impl Drop for Entered<'_> {
            fn drop(&mut self) {
                contained(|| {
                    self.0
                        .with_subscriber(|(id, subscriber)| subscriber.exit(id))
                });
            }
        }

        // Left even if entering panics, since the subscriber may have noted the entry by then.
        let _entered = Entered(&self.0);
        contained(|| {
            self.0
                .with_subscriber(|(id, subscriber)| subscriber.enter(id))
        });
        work()
    }

    pub(crate) async fn instrument<F: Future>(self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| self.in_scope(|| future.as_mut().poll(cx))).await
    }
}

impl Drop for ContainedSpan {
    fn drop(&mut self) {
        let span = mem::replace(&mut self.0, Span::none());
        contained(|| drop(span));
    }
}

/// A batch's span: opened by the first caller that needs it, and closed when the batch ends.
///
/// Whether it is wanted is learnt by opening it. `span_enabled!` would not do: a per-layer filter
/// remembers its refusal for a span that then never comes, and applies it to the thread's next event.
#[derive(Default)]
pub(crate) struct BatchSpan {
    /// The subscriber did not want it, or it has closed.
    is_off: AtomicBool,
    span: Mutex<Option<Arc<ContainedSpan>>>,
}

impl BatchSpan {
    #[inline]
    pub(crate) fn link_caller(&self, function: &str) {
        if let Some(span) = self.get(function) {
            let caller = ContainedSpan::open(Span::current);
            contained(|| span.0.follows_from(caller.id()));
        }
    }

    pub(crate) fn link(&self, function: &str, caller: &ContainedSpan) {
        if let Some(span) = self.get(function) {
            contained(|| span.0.follows_from(caller.id()));
        }
    }

    pub(crate) fn in_scope<R>(&self, function: &str, work: impl FnOnce() -> R) -> R {
        match self.get(function) {
            Some(span) => span.in_scope(work),
            None => work(),
        }
    }

    /// Records the batch's size. The span closes when the result is dropped.
    #[inline]
    pub(crate) fn close(&self, calls: u64, keys: Option<usize>) -> Option<Arc<ContainedSpan>> {
        self.is_off.store(true, Relaxed);
        // If tracing has just been turned off, an open span closes when the batch is dropped.
        let span = is_traced().then(|| self.span.lock().take())??;
        contained(|| span.0.record("calls", calls).record("keys", keys));
        Some(span)
    }

    #[inline]
    pub(crate) fn get(&self, function: &str) -> Option<Arc<ContainedSpan>> {
        (is_traced() && !self.is_off.load(Relaxed)).then(|| self.get_or_open(function))?
    }

    fn get_or_open(&self, function: &str) -> Option<Arc<ContainedSpan>> {
        let mut span = self.span.lock();
        // Looked at again under the lock, or a late caller would reopen a span that has closed.
        if span.is_none() && !self.is_off.load(Relaxed) {
            // A root span, because the batch belongs to no one caller. Its field is not `name`,
            // because JSON logs give that key to the span's own name.
            let opened = ContainedSpan::open(
                || tracing::info_span!(target: TARGET, parent: None, "batch", function, calls = Empty, keys = Empty),
            );
            match opened.id() {
                Some(_) => *span = Some(Arc::new(opened)),
                None => self.is_off.store(true, Relaxed),
            }
        }
        span.clone()
    }
}
