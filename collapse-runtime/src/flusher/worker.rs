//! A lane's task: it takes one batch at a time, and delivers it.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::task::{self, coop};
use tokio::time::{self, Instant, Sleep};

use super::Batch;
use super::delivery::Delivery;
use super::lane::Lane;
use super::lanes::Lanes;
use super::meter::{Counter, Histogram};
use super::queue::{Due, Next};
use super::recovery::Recovery;
use super::shield::Shield;
use crate::observe::{ContainedSpan, contained};

/// How long a crowded lane may go on without yielding. Were it to yield after one batch, the queue
/// would stay full, and each producer would be woken to push a single item.
const CATCH_UP: Duration = Duration::from_micros(250);

pub(super) struct Worker<T, O, E, H> {
    pub(super) lanes: Arc<Lanes<T, O, E>>,
    pub(super) index: usize,
    pub(super) handler: H,
    pub(super) recovery: Arc<Recovery<T, O, E>>,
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
                    size = due.first.items.len(),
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
        let mut window = pin!(None::<Sleep>);
        poll_fn(|cx| {
            loop {
                match self.lane().next(cx.waker()) {
                    Next::Deliver(due) => return Poll::Ready(Some(due)),
                    Next::Stop => return Poll::Ready(None),
                    Next::WaitForItems => return Poll::Pending,
                    Next::WaitUntil(deadline) => match window.as_mut().as_pin_mut() {
                        Some(window) if window.deadline() == deadline => ready!(window.poll(cx)),
                        // The first look, or the settings have changed.
                        _ => window.set(Some(time::sleep_until(deadline))),
                    },
                }
            }
        })
        .await
    }

    async fn deliver(&self, due: Due<T>) {
        let meter = &self.lane().meter;
        let (len, started) = (due.first.items.len(), Instant::now());
        meter.count(Counter::Batches, 1);
        meter.record(Histogram::BatchSize, len as f64);
        meter.record(Histogram::QueueWait, due.waited.as_secs_f64());

        let delivery = Delivery {
            shield: Shield {
                name: &self.lanes.name,
            },
            lane: self.lane(),
            recovery: &self.recovery,
        };
        let (lane, trigger) = (self.index, due.trigger);
        let handle = |items| {
            self.handler.clone()(Batch {
                items,
                lane,
                trigger,
            })
        };
        if delivery.run(due.first, handle).await.is_some() {
            meter.record(Histogram::BatchDuration, started.elapsed().as_secs_f64());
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
