//! A call's membership of a batch: it joins, runs the batch if it is asked to, and leaves.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::keys::{KeyHash, NewKey};
use super::state::{Arrival, Effects, Step, Ticket};
use super::{Fetch, Function, Outcome, Report, Sent, recent};
use crate::erased::Part;
use crate::rt::reentry::{FunctionId, InsideBatch};
use crate::rt::unwind;
use crate::rt::{self, RuntimeId};

/// Dropping it leaves the batch, and passes on its duties.
pub(super) struct Caller {
    pub(super) ticket: Ticket,
    /// Decided while joining, so that the first poll takes no lock.
    arrival: Arrival,
}

impl Caller {
    pub(super) fn join(
        function: &'static Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
        hash: KeyHash,
        key: &mut dyn NewKey,
        waker: Waker,
    ) -> Self {
        let mut recent =
            recent::batch().filter(|batch| batch.group.serves(function, runtime, scope));
        let mut effects = Effects::new();
        let (other, seat) = loop {
            let found;
            let group = match &recent {
                Some(batch) => &batch.group,
                None => {
                    found = function.groups.find_or_insert(function, runtime, scope);
                    &found
                }
            };
            let mut queue = group.queue.lock();
            if !queue.is_retired() {
                let (batch, seat) = queue.join(group, hash, key, waker, &mut effects);
                let is_recent = recent
                    .as_ref()
                    .is_some_and(|recent| Arc::ptr_eq(recent, batch));
                break ((!is_recent).then(|| Arc::clone(batch)), seat);
            }
            drop(queue);
            function.groups.remove(group);
            recent = None;
        };
        let batch = other.inspect(recent::remember).or_else(|| recent.take());
        // Built first, so that the batch is left should anything below panic.
        let caller = Self {
            ticket: Ticket {
                batch: batch.expect("the call joined the recent batch or another"),
                waiter: seat.waiter,
                slot: seat.slot,
            },
            arrival: seat.arrival,
        };
        let batch = &caller.ticket.batch;
        if !effects.is_empty() {
            batch.group.carry_out(&mut effects);
        }
        batch.span.link_caller(function.name());
        // It may hold the last of an ended batch's values, and a panic at the return leaks `caller`.
        drop(recent);
        caller
    }

    #[inline]
    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.ticket.batch.ending.get().map(|ending| &ending.outcome)
    }

    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> Poll<&Outcome> {
        // Even if the batch has ended since the join, a wake is on its way.
        match std::mem::replace(&mut self.arrival, Arrival::Poll) {
            Arrival::Wait => Poll::Pending,
            Arrival::Yield => {
                rt::yield_to_scheduler(cx);
                Poll::Pending
            }
            Arrival::Poll => loop {
                if let Some(outcome) = self.outcome() {
                    // A batch future still here was taken over or has timed out.
                    fetch.stop();
                    return Poll::Ready(outcome);
                }
                ready!(self.take_part(cx, fetch));
            },
        }
    }

    /// Does what the batch asks of this caller, until that is to wait or the batch has ended.
    fn take_part(&self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> Poll<()> {
        let batch = &self.ticket.batch;
        let mut permit = None;
        loop {
            let step = batch.group.poll(&self.ticket, cx.waker(), permit.take());
            if !matches!(step, Step::Resume) {
                // Any batch future here has been taken over or has timed out.
                fetch.stop();
            }
            match step {
                Step::Wait => return Poll::Pending,
                Step::Yield => {
                    rt::yield_to_scheduler(cx);
                    return Poll::Pending;
                }
                Step::NeedSlot(limit) => match batch.try_take_slot(limit) {
                    Some(slot) => permit = Some(slot),
                    None => return Poll::Pending,
                },
                Step::Start(subset) => {
                    let batch = Arc::clone(batch);
                    return self.run(fetch, Some(Sent { batch, subset }));
                }
                Step::Resume => return self.run(fetch, None),
                Step::Collect => return Poll::Ready(()),
            }
        }
    }

    fn run(&self, fetch: &mut dyn Fetch, start: Option<Sent>) -> Poll<()> {
        let batch = &self.ticket.batch;
        let function = batch.group.function;
        let span = batch.span.get(function.name());
        let waker = batch.runner_waker();
        let polled = unwind::catch(|| {
            batch.span.in_scope(function.name(), || {
                let _inside = InsideBatch::of(FunctionId::of(function));
                if let Some(keys) = start {
                    fetch.start(keys);
                }
                fetch.poll(&mut Context::from_waker(&waker))
            })
        });
        let Report { outcome, problem } = match polled {
            Ok(Poll::Ready(report)) => report,
            Ok(Poll::Pending) => {
                batch.group.suspend(batch);
                return Poll::Pending;
            }
            Err(message) => Report::panicked(&message),
        };
        // A batch that ended first has been logged as a time-out.
        if batch.group.complete(batch, outcome)
            && let Some(problem) = problem
        {
            function
                .telemetry
                .log_failed_batch(span.as_deref(), &problem);
        }
        Poll::Ready(())
    }
}

impl Drop for Caller {
    #[inline]
    fn drop(&mut self) {
        if self.outcome().is_none() {
            self.ticket.batch.group.leave(&self.ticket);
        }
    }
}
