//! One batch's attempts, until each of its items is handled, has failed or is abandoned.
//!
//! Items that wait for another attempt are parked in the lane and never held here, so that a shutdown
//! that runs out of time can hand them back.

use std::fmt::Display;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::coop;
use tokio::time;

use super::Failure;
use super::ending::{Fate, Outcome, Signal, Ticket};
use super::lane::Lane;
use super::meter::Counter;
use super::queue::{Attempt, Part};
use super::recovery::{Recovery, Remedy};
use super::shield::{Shield, describe};
use crate::gather;
use crate::observe::contained;
use crate::rt::unwind::catch_async;

pub(super) struct Delivery<'a, T, O, E> {
    pub(super) shield: Shield<'a>,
    pub(super) lane: &'a Lane<T, O, E>,
    pub(super) recovery: &'a Recovery<T, O, E>,
}

/// The items of an attempt, once the handler has returned.
struct Tried<T> {
    /// Empty if no option could need them, and the handler had the originals.
    items: Vec<T>,
    len: usize,
    retried: u32,
    /// The wait before a retry, or `None` if they have had their last.
    backoff: Option<Duration>,
}

/// The handler's output, and why it rejected each item that it did. That list may be empty for none.
type Reply<O, E> = (Arc<O>, Vec<Option<Failure<E>>>);

impl<T, O, E: Display> Delivery<'_, T, O, E> {
    /// Gives `None` if the rest of the batch was abandoned during a back-off.
    pub(super) async fn run<Fut>(
        &self,
        mut attempt: Attempt<T>,
        handle: impl Fn(Vec<T>) -> Fut,
    ) -> Option<()>
    where
        Fut: Future<Output = Result<O, E>>,
    {
        loop {
            let mut tried = Tried {
                len: attempt.items.len(),
                items: attempt.items,
                retried: attempt.retried,
                backoff: attempt.retries.backoff_after(attempt.retried),
            };
            let backoff = match self.call(&mut tried, &handle).await {
                Ok((output, rejections)) if rejections.iter().all(Option::is_none) => {
                    self.shield.discard(tried.items);
                    self.finish(Outcome::Shared(Fate::Handled(output)), tried.len);
                    None
                }
                Ok(reply) => self.sort_out(tried, reply).await,
                Err(failure) => self.recover(tried, failure).await,
            };
            if let Some(backoff) = backoff {
                time::sleep(backoff).await;
                attempt = self.lane.unpark()?;
            } else if let Some(half) = self.lane.unpark() {
                attempt = half;
                coop::consume_budget().await;
            } else {
                return Some(());
            }
        }
    }

    /// Runs the handler once: on a copy of the items if they may be needed again, or else on themselves.
    async fn call<Fut>(
        &self,
        tried: &mut Tried<T>,
        handle: &impl Fn(Vec<T>) -> Fut,
    ) -> Result<Reply<O, E>, Failure<E>>
    where
        Fut: Future<Output = Result<O, E>>,
    {
        let share = |error| Failure::Error(Arc::new(error));
        let call = async {
            let items = match self.recovery.copier(tried.len, tried.backoff.is_some()) {
                Some(copy) => copy(&tried.items),
                None => mem::take(&mut tried.items),
            };
            let output = handle(items).await.map_err(share)?;
            let rejections = match &self.recovery.reject_items {
                Some(reject) => {
                    Vec::from_iter((0..tried.len).map(|i| reject(&output, i).map(share)))
                }
                None => Vec::new(),
            };
            Ok((Arc::new(output), rejections))
        };
        catch_async(call).await.map_err(Failure::Panic)?
    }

    /// Deals with items that failed together. Returns the back-off if they are to be retried.
    async fn recover(&self, mut tried: Tried<T>, failure: Failure<E>) -> Option<Duration> {
        let (name, cause) = (self.shield.name, describe(&failure));
        let remedy = self
            .shield
            .ask(|| self.recovery.remedy(&failure, tried.len));
        let parked = match (remedy, tried.backoff) {
            (Some(Remedy::Split), _) => self.split(&mut tried).map(|()| {
                contained(|| tracing::debug!(name, %cause, items = tried.len, "batch is halved"));
                None
            }),
            (Some(Remedy::Retry), Some(backoff)) => {
                self.lane.park(tried.items, tried.retried + 1).map(|()| {
                    contained(|| tracing::warn!(name, %cause, ?backoff, "batch will be retried"));
                    Some(backoff)
                })
            }
            _ => Err(tried.items),
        };
        match parked {
            Ok(backoff) => {
                self.shield.discard([failure]);
                backoff
            }
            Err(items) => {
                contained(|| tracing::error!(name, %cause, "batch failed"));
                self.give_up(items, failure.clone()).await;
                self.finish(Outcome::Shared(Fate::Failed(failure)), tried.len);
                None
            }
        }
    }

    /// Parks the two halves, or returns the items if there is to be no further attempt.
    fn split(&self, tried: &mut Tried<T>) -> Result<(), Vec<T>> {
        let mut first = mem::take(&mut tried.items);
        let second = first.split_off(gather::midpoint(tried.len));
        let first_len = first.len();
        let parts = [first, second].map(|items| Part {
            items,
            signal: Signal::default(),
            retried: tried.retried,
            is_retry: false,
        });
        let halves = parts.each_ref().map(|part| part.signal.clone());
        let parked = self.lane.park_parts(parts);
        parked.map_err(|parts| Vec::from_iter(parts.into_iter().flat_map(|part| part.items)))?;
        self.lane.meter.count(Counter::Splits, 1);
        self.finish(Outcome::Halved { first_len, halves }, tried.len);
        Ok(())
    }

    /// Deals with items of which some were rejected. Returns the back-off if any are to be retried.
    async fn sort_out(&self, mut tried: Tried<T>, reply: Reply<O, E>) -> Option<Duration> {
        let (output, rejections) = reply;
        let fate = |rejection: &Option<Failure<E>>| match rejection {
            Some(failure) => Fate::Failed(failure.clone()),
            None => Fate::Handled(Arc::clone(&output)),
        };
        let mut fates = Vec::from_iter(rejections.iter().map(fate));
        // A place for each item, which stays here unless it is parked.
        let mut items = Vec::from_iter(mem::take(&mut tried.items).into_iter().map(Some));
        let backoff = self.park_passing(&tried, &mut items, &mut fates);

        let mut failures = fates.iter().filter_map(Fate::failure);
        if let Some(first) = failures.next() {
            let (name, cause, items) = (self.shield.name, describe(first), 1 + failures.count());
            contained(|| tracing::error!(name, %cause, items, "items were rejected"));
        }
        for (item, fate) in items.into_iter().zip(&fates) {
            match fate.failure() {
                Some(failure) => self.give_up(Vec::from_iter(item), failure.clone()).await,
                None => self.shield.discard(item),
            }
        }
        let is_still_parked = |fate: &Fate<O, E>| matches!(fate, Fate::SentAgain(_));
        if !fates.iter().all(is_still_parked) {
            self.finish(Outcome::ByItem(fates), tried.len);
        }
        self.shield.discard(rejections);
        self.shield.discard([output]);
        backoff
    }

    /// Parks the rejected items that are worth a retry, and changes their fates to say so. Returns the
    /// back-off if there were any.
    fn park_passing(
        &self,
        tried: &Tried<T>,
        items: &mut [Option<T>],
        fates: &mut [Fate<O, E>],
    ) -> Option<Duration> {
        let backoff = tried.backoff?;
        let is_passing =
            |failure| self.shield.ask(|| self.recovery.retries_rejected(failure)) == Some(true);
        let passing = (0..tried.len).filter(|&i| fates[i].failure().is_some_and(is_passing));
        let passing = Vec::from_iter(passing);
        let cause = describe(fates[*passing.first()?].failure()?);

        let again = Vec::from_iter(passing.iter().filter_map(|&i| items[i].take()));
        let (signal, retried) = (Signal::default(), tried.retried + 1);
        let parked = if passing.len() == tried.len {
            self.lane.park(again, retried)
        } else {
            let part = Part {
                items: again,
                signal: Arc::clone(&signal),
                retried,
                is_retry: true,
            };
            self.lane.park_parts([part]).map_err(|[part]| part.items)
        };
        if let Err(again) = parked {
            for (&i, item) in passing.iter().zip(again) {
                items[i] = Some(item);
            }
            return None;
        }
        for (index, &i) in passing.iter().enumerate() {
            fates[i] = Fate::SentAgain(Ticket::new(&signal, index));
        }
        let (name, items) = (self.shield.name, passing.len());
        contained(|| tracing::warn!(name, %cause, items, ?backoff, "items will be retried"));
        Some(backoff)
    }

    async fn give_up(&self, items: Vec<T>, failure: Failure<E>) {
        let Some(on_failure) = &self.recovery.on_failure else {
            return self.shield.discard(items);
        };
        if let Err(message) = catch_async(async { on_failure(items, failure).await }).await {
            self.shield.log_panic("on_failure panicked", &message);
        }
    }

    /// Ends an attempt at `len` items.
    fn finish(&self, outcome: Outcome<O, E>, len: usize) {
        let (handled, failed) = outcome.handled_and_failed(len);
        for (counter, items) in [(Counter::Handled, handled), (Counter::Failed, failed)] {
            if items > 0 {
                self.lane.meter.count(counter, items);
            }
        }
        self.shield.contain(|| self.lane.finish(outcome));
    }
}
