//! After a batch has failed a key: which of its callers runs the body, and when.

use std::collections::HashMap;
use std::future::{Future, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::Instant;

use super::gate::{Permit, Place};
use super::state::Ticket;
use super::{Erased, Slot};
use crate::config::Limits;
use crate::request::{CacheMiss, CacheReads};
use crate::rt::Mutex;
use crate::rt::{self, Runtime, Timer};

/// The one run of the body that the callers of a key try to share.
#[derive(Clone)]
enum SharedRun {
    Unclaimed,
    Running { patience_ends: Instant },
    Succeeded(Arc<Erased>),
    Failed,
}

/// Kept in the batch. All its callers called before it ended, so a run begun after that is fresh
/// for each of them, and for nobody else.
#[derive(Default)]
pub(super) struct SharedRuns(Mutex<HashMap<Slot, watch::Sender<SharedRun>>>);

pub(super) enum Fallback {
    Shared(Arc<Erased>),
    RunBody(BodyRun),
}

pub(super) fn fall_back(ticket: &Ticket) -> impl Future<Output = Fallback> + use<> {
    let Ticket { batch, slot, .. } = ticket;
    let (function, limits) = (batch.group.function, batch.limits);
    let ending = batch.ending.get().expect("the batch has ended");
    let run = (ending.demand.callers(*slot) > 1).then(|| {
        let mut runs = batch.shared_runs.0.lock();
        let unclaimed = || watch::Sender::new(SharedRun::Unclaimed);
        runs.entry(*slot).or_insert_with(unclaimed).clone()
    });
    async move {
        let Some(runtime) = Runtime::current() else {
            return Fallback::RunBody(BodyRun::default());
        };
        let place = function.fallback_gates.place(&runtime);
        match run {
            Some(run) => share_or_run(run, &place, &limits).await,
            None => Fallback::RunBody(BodyRun::holding(enter(&place, &limits).await, None)),
        }
    }
}

/// The run is claimed only with a slot in hand, so that nobody follows a caller that still queues.
async fn share_or_run(run: watch::Sender<SharedRun>, place: &Place, limits: &Limits) -> Fallback {
    let mut changes = run.subscribe();
    let mut is_patient = true;
    loop {
        let seen = changes.borrow_and_update().clone();
        match seen {
            SharedRun::Succeeded(value) => return Fallback::Shared(value),
            SharedRun::Running { patience_ends } if is_patient => {
                place.withdraw();
                unless(changes.changed(), until(patience_ends)).await;
                is_patient = false;
                continue;
            }
            _ => {}
        }
        let Some(permit) = unless(changes.changed(), enter(place, limits)).await else {
            continue;
        };
        if !matches!(seen, SharedRun::Unclaimed) {
            return Fallback::RunBody(BodyRun::holding(permit, None));
        }
        let patience_ends = rt::now() + limits.max_wait;
        let is_claimed = run.send_if_modified(|run| {
            let is_unclaimed = matches!(run, SharedRun::Unclaimed);
            if is_unclaimed {
                *run = SharedRun::Running { patience_ends };
            }
            is_unclaimed
        });
        if is_claimed {
            let reads = CacheReads::from_now();
            return Fallback::RunBody(BodyRun::holding(permit, Some(Lead { run, reads })));
        }
    }
}

fn enter(place: &Place, limits: &Limits) -> impl Future<Output = Permit> {
    poll_fn(|cx| {
        let permit = place.try_enter(limits.max_concurrent_fallbacks, limits.max_wait, cx.waker());
        permit.map_or(Poll::Pending, Poll::Ready)
    })
}

/// Ends early if there is no runtime left to time it, where tokio's `sleep_until` would panic.
fn until(at: Instant) -> impl Future<Output = ()> {
    let mut timer = None::<Timer>;
    poll_fn(move |cx| {
        timer = match timer.take() {
            Some(timer) if timer.has_fired() => None,
            _ => Timer::start(at, cx.waker()),
        };
        timer.as_ref().map_or(Poll::Ready(()), |_| Poll::Pending)
    })
}

/// The output of `work`, or `None` if `interruption` comes first.
async fn unless<T>(interruption: impl Future, work: impl Future<Output = T>) -> Option<T> {
    let (mut interruption, mut work) = (pin!(interruption), pin!(work));
    poll_fn(|cx| match interruption.as_mut().poll(cx) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => work.as_mut().poll(cx).map(Some),
    })
    .await
}

/// What a caller holds while it runs the body. Boxed, because it is part of every call's future.
#[derive(Default)]
pub(crate) struct BodyRun(Option<Box<Duties>>);

#[derive(Default)]
struct Duties {
    /// Dropped before the slot is freed, so that the next in line sees how the run ended.
    lead: Option<Lead>,
    _permit: Option<Permit>,
    cache_miss: Option<Box<CacheMiss>>,
}

impl BodyRun {
    fn holding(permit: Permit, lead: Option<Lead>) -> Self {
        Self(Some(Box::new(Duties {
            lead,
            _permit: Some(permit),
            cache_miss: None,
        })))
    }

    pub(super) fn caching(mut self, cache_miss: Option<Box<CacheMiss>>) -> Self {
        if cache_miss.is_some() {
            self.0.get_or_insert_default().cache_miss = cache_miss;
        }
        self
    }

    /// The body succeeded. Copies its value only if other callers or the cache want it.
    pub(crate) fn succeed(self, copy: &dyn Fn() -> Arc<Erased>) {
        let Some(mut duties) = self.0 else { return };
        // A value that may come from this request's cache must not reach another request.
        if let Some(lead) = duties.lead.as_ref().filter(|lead| !lead.reads.any_hits()) {
            lead.run.send_replace(SharedRun::Succeeded(copy()));
        }
        if let Some(cache_miss) = duties.cache_miss.take() {
            cache_miss.fill(copy());
        }
    }
}

/// Held by the caller whose run the others wait for. However that run ends, they are released.
struct Lead {
    run: watch::Sender<SharedRun>,
    reads: CacheReads,
}

impl Drop for Lead {
    fn drop(&mut self) {
        if !matches!(*self.run.borrow(), SharedRun::Succeeded(_)) {
            self.run.send_replace(SharedRun::Failed);
        }
    }
}
