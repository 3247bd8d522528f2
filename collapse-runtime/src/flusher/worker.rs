//! A lane's task: it gives one batch at a time to the handler, and deals with failure.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::task::{self, coop};
use tokio::time::{self, Instant};

use super::lane::Lane;
use super::lanes::Lanes;
use super::meter::{Counter, Histogram};
use super::queue::{Due, Next};
use super::{Batch, Failure, Trigger};
use crate::observe::{ContainedSpan, contained};
use crate::rt::unwind::{catch, catch_async};

/// Back-off stops doubling here.
const LONG_BACKOFF: Duration = Duration::from_secs(30);

/// How long a crowded lane may go on without yielding. Were it to yield after one batch, the queue
/// would stay full, and each producer would be woken to push a single item.
const CATCH_UP: Duration = Duration::from_micros(250);

type CopyItems<T> = fn(&[T]) -> Vec<T>;
type OnFailure<T, E> =
    Box<dyn Fn(Vec<T>, Failure<E>) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

/// What to do when the handler fails.
pub(super) struct Recovery<T, E> {
    /// Set by the two options below, so that only they need `T: Clone`.
    pub(super) copy: Option<CopyItems<T>>,
    pub(super) retries: u32,
    pub(super) backoff: Duration,
    pub(super) on_failure: Option<OnFailure<T, E>>,
}

pub(super) struct Worker<T, O, E, H> {
    pub(super) lanes: Arc<Lanes<T, O, E>>,
    pub(super) index: usize,
    pub(super) handler: H,
    pub(super) recovery: Arc<Recovery<T, E>>,
}

impl<T, O, E, H> Worker<T, O, E, H> {
    fn lane(&self) -> &Lane<T, O, E> {
        &self.lanes.all[self.index]
    }
}

impl<T, O, E, H, Fut> Worker<T, O, E, H>
where
    E: Display,
    H: FnOnce(Batch<T>) -> Fut + Clone,
    Fut: Future<Output = Result<O, E>>,
{
    pub(super) async fn run(self) {
        let mut catch_up_ends = None;
        while let Some(due) = self.next_batch().await {
            if due.is_crowded {
                catch_up_ends.get_or_insert_with(|| Instant::now() + CATCH_UP);
            }
            let span = ContainedSpan::open(|| {
                tracing::info_span!(
                    parent: None,
                    "flusher_batch",
                    // Not `name`, which JSON logs use for the span's own.
                    flusher = &*self.lanes.name,
                    lane = self.index,
                    size = due.items.len(),
                    trigger = ?due.trigger,
                )
            });
            span.instrument(self.deliver(due)).await;
            // A handler that never waits must not keep its thread for as long as there is a backlog.
            catch_up_ends.take_if(|end| *end <= Instant::now());
            match catch_up_ends {
                Some(_) => coop::consume_budget().await,
                None => task::yield_now().await,
            }
        }
    }

    async fn next_batch(&self) -> Option<Due<T>> {
        // One timer will do: until it leaves, the oldest batch stays the oldest.
        let mut window = pin!(None);
        poll_fn(|cx| {
            loop {
                match self.lane().next(cx.waker()) {
                    Next::Deliver(due) => return Poll::Ready(Some(due)),
                    Next::Stop => return Poll::Ready(None),
                    Next::WaitForItems => return Poll::Pending,
                    Next::WaitUntil(deadline) => match window.as_mut().as_pin_mut() {
                        None => window.set(Some(time::sleep_until(deadline))),
                        Some(window) => ready!(window.poll(cx)),
                    },
                }
            }
        })
        .await
    }

    async fn deliver(&self, due: Due<T>) {
        let meter = &self.lane().meter;
        let (len, started) = (due.items.len(), Instant::now());
        meter.count(Counter::Batches, 1);
        meter.record(Histogram::BatchSize, len as f64);
        meter.record(Histogram::QueueWait, due.waited.as_secs_f64());

        let Some(result) = self.handle(due.items, due.trigger).await else {
            return;
        };
        meter.record(Histogram::BatchDuration, started.elapsed().as_secs_f64());
        match result {
            Ok(_) => meter.count(Counter::Handled, len),
            Err(_) => meter.count(Counter::Failed, len),
        }
        self.contain(|| self.lane().finish(result));
    }

    /// Tries until the batch succeeds or has failed for good. `None` if it was abandoned between attempts.
    async fn handle(&self, mut items: Vec<T>, trigger: Trigger) -> Option<Result<O, Failure<E>>> {
        let Recovery {
            mut retries,
            mut backoff,
            ..
        } = *self.recovery;
        loop {
            let keep = retries > 0 || self.recovery.on_failure.is_some();
            let failure = match self.attempt(&mut items, trigger, keep).await {
                Ok(output) => {
                    self.discard(items);
                    return Some(Ok(output));
                }
                Err(failure) => failure,
            };
            // A panic is a bug, which waiting does not mend.
            let parked = match failure {
                Failure::Error(_) if retries > 0 => self.lane().park(items),
                _ => Err(items),
            };
            if let Err(items) = parked {
                self.give_up(items, failure.clone()).await;
                return Some(Err(failure));
            }
            let cause = describe(&failure);
            contained(
                || tracing::warn!(name = &*self.lanes.name, %cause, ?backoff, "batch will be retried"),
            );
            self.contain(|| drop(failure));
            time::sleep(backoff).await;
            items = self.lane().unpark()?;
            self.lane().meter.count(Counter::Retries, 1);
            retries -= 1;
            backoff = (backoff * 2).min(LONG_BACKOFF).max(backoff);
        }
    }

    /// Runs the handler once: on a copy of `items` if they are to be kept, or else on the items themselves.
    async fn attempt(
        &self,
        items: &mut Vec<T>,
        trigger: Trigger,
        keep: bool,
    ) -> Result<O, Failure<E>> {
        let attempt = async {
            let items = match self.recovery.copy {
                Some(copy) if keep => copy(items),
                _ => std::mem::take(items),
            };
            let lane = self.index;
            self.handler.clone()(Batch {
                items,
                lane,
                trigger,
            })
            .await
        };
        let result = catch_async(attempt).await.map_err(Failure::Panic)?;
        result.map_err(|error| Failure::Error(Arc::new(error)))
    }

    async fn give_up(&self, items: Vec<T>, failure: Failure<E>) {
        let name = &*self.lanes.name;
        let cause = describe(&failure);
        contained(|| tracing::error!(name, %cause, "batch failed"));
        let Some(on_failure) = &self.recovery.on_failure else {
            return self.discard(items);
        };
        if let Err(message) = catch_async(async { on_failure(items, failure).await }).await {
            contained(|| tracing::error!(name, cause = &*message, "on_failure panicked"));
        }
    }

    /// One by one, since a second panic in dropping a `Vec` would abort the process.
    fn discard(&self, items: Vec<T>) {
        for item in items {
            self.contain(|| drop(item));
        }
    }

    /// Runs a step that drops a user's value, whose panic must not end the lane.
    fn contain(&self, step: impl FnOnce()) {
        if let Err(message) = catch(step) {
            let name = &*self.lanes.name;
            contained(|| {
                tracing::error!(
                    name,
                    cause = &*message,
                    "a value panicked as it was dropped"
                )
            });
        }
    }
}

/// A runtime that ends drops its tasks, polled or not. No caller may be left waiting for this one.
impl<T, O, E, H> Drop for Worker<T, O, E, H> {
    fn drop(&mut self) {
        let items = self.lane().orphan();
        if items > 0 {
            let (name, lane) = (&*self.lanes.name, self.index);
            contained(|| {
                tracing::error!(
                    name,
                    lane,
                    items,
                    "lane ended with items unhandled: call `shutdown` before the runtime ends"
                )
            });
        }
    }
}

fn describe(failure: &impl Display) -> String {
    catch(|| failure.to_string())
        .unwrap_or_else(|message| format!("the error's `Display` panicked: {message}"))
}
