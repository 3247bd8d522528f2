//! A caller that runs the body under `single_flight`, for its flight or for itself alone.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake, Waker};
use std::thread;

use super::partition::{End, Function, Handle, Partition};
use crate::erased::Erased;
use crate::limit::{BodyPace, Link};
use crate::request::{CacheMiss, CacheReads};
use crate::rt::reentry::{FunctionId, Inside};
use crate::rt::{self, Mutex};

/// What the body returned, in the form in which others can have it.
pub(crate) enum Share<'a> {
    Value(&'a dyn Fn() -> Arc<Erased>),
    /// Makes so many copies of the error, if it can be copied.
    Error(&'a dyn Fn(usize) -> Option<Arc<Erased>>),
}

/// What a caller holds while it runs the body. Boxed, because it is part of every call's future.
#[derive(Default)]
pub(crate) struct Run(Option<Box<Duties>>);

#[derive(Default)]
struct Duties {
    lead: Option<Lead>,
    /// Under `max_requests_per_second`, until it has had its turn.
    pace: Option<Box<BodyPace>>,
    cache_miss: Option<Box<CacheMiss>>,
}

struct Lead {
    function: &'static Function,
    handle: Arc<Handle>,
    pulse: Arc<Pulse>,
    /// It has yet to let the callers that are ready join, who could not once the body has started.
    must_yield: bool,
    /// Set when the body starts.
    reads: Option<CacheReads>,
}

impl Run {
    pub(super) fn leading(handle: Arc<Handle>, pulse: Arc<Pulse>) -> Self {
        let (function, pace) = (handle.partition.function, pace_for(&handle.partition));
        let lead = Lead {
            function,
            handle,
            pulse,
            must_yield: !function.options.share_in_flight,
            reads: None,
        };
        Self(Some(Box::new(Duties {
            lead: Some(lead),
            pace,
            cache_miss: None,
        })))
    }

    /// For a follower with whom its leader could share nothing.
    pub(super) fn alone(partition: &Partition) -> Self {
        Self(Some(Box::new(Duties {
            pace: pace_for(partition),
            ..Duties::default()
        })))
    }

    pub(super) fn caching(mut self, cache_miss: Option<Box<CacheMiss>>) -> Self {
        if cache_miss.is_some() {
            self.0.get_or_insert_default().cache_miss = cache_miss;
        }
        self
    }

    pub(crate) fn take_cache_miss(&mut self) -> Option<Box<CacheMiss>> {
        self.0.as_mut()?.cache_miss.take()
    }

    /// Calls `poll_body`, if the body may start.
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        poll_body: &mut dyn FnMut(&mut Context<'_>),
    ) {
        let Some(Duties { lead, pace, .. }) = self.0.as_deref_mut() else {
            return poll_body(cx);
        };
        let mut has_turn = |waker| {
            pace.take_if(|pace| pace.take_turn(waker));
            pace.is_none()
        };
        let Some(lead) = lead else {
            if has_turn(cx.waker()) {
                poll_body(cx);
            }
            return;
        };
        let waker = lead.pulse.relay_to(cx.waker());
        if mem::take(&mut lead.must_yield) {
            return waker.wake();
        }
        if !has_turn(&waker) {
            return;
        }
        if lead.reads.is_none() {
            lead.begin();
        }
        let inside = Inside::Body(FunctionId::of(lead.function));
        inside.during(|| poll_body(&mut Context::from_waker(&waker)));
    }

    /// The body has returned. Its result is copied only if followers or the cache want it.
    pub(crate) fn finish(self, result: &Share<'_>) {
        let Some(duties) = self.0 else { return };
        if let Some(lead) = &duties.lead {
            lead.share(result);
        }
        if let (Some(cache_miss), Share::Value(copy)) = (duties.cache_miss, result) {
            cache_miss.fill(copy());
        }
    }
}

fn pace_for(partition: &Partition) -> Option<Box<BodyPace>> {
    let function = partition.function;
    function.settings.max_requests_per_second()?;
    let link = Link {
        monitor: function.monitor(partition.key.runtime),
        runtime: partition.runtime.clone(),
        scope: partition.key.fingerprint,
    };
    Some(Box::new(BodyPace::new(link)))
}

impl Lead {
    fn begin(&mut self) {
        let (mut state, now) = (self.handle.partition.state.lock(), rt::now());
        if let Some(flight) = state.flights.find(&self.handle) {
            flight.begin(&self.pulse, self.function.settings.max_wait(), now);
        }
        drop(state);
        self.reads = Some(CacheReads::from_now());
    }

    /// Copying runs the user's code, so it is done between two turns of the lock.
    fn share(&self, result: &Share<'_>) {
        let partition = &self.handle.partition;
        let followers = partition.update(|state, chores| {
            let followers = state.flights.followers();
            if followers == 0 {
                state.end(&self.handle, &End::Unshared, chores);
            }
            followers
        });
        if followers == 0 {
            return;
        }
        let end = match result {
            // What may come from this request's cache must not reach another request.
            _ if self.reads.as_ref().is_some_and(CacheReads::any_hits) => End::Unshared,
            Share::Value(copy) => End::Value(copy()),
            Share::Error(copy) => copy(followers).map_or(End::Unshared, End::Errors),
        };
        partition.update(|state, chores| state.end(&self.handle, &end, chores));
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        let _old_waker = self.pulse.waker.lock().take();
        if self.handle.end.get().is_some() {
            return;
        }
        self.handle.partition.update(|state, chores| {
            // Successors would most likely panic too, one after another.
            if thread::panicking() {
                return state.end(&self.handle, &End::Unshared, chores);
            }
            if let Some(flight) = state.flights.find(&self.handle) {
                flight.resign(&self.pulse, &mut chores.wakes);
            }
            state.end_if_unwanted(&self.handle, chores);
        });
    }
}

/// The waker of a leader's body. It tells a leader that waits for the backend from one that *stalls*:
/// that has been woken, and is not polled.
#[derive(Default)]
pub(super) struct Pulse {
    waker: Mutex<Option<Waker>>,
    state: AtomicU8,
}

impl Pulse {
    const POLLED: u8 = 0;
    const WOKEN: u8 = 1;
    /// A check has found it woken.
    const SUSPECTED: u8 = 2;

    fn relay_to(self: &Arc<Self>, waker: &Waker) -> Waker {
        let _old_waker = self.waker.lock().replace(waker.clone());
        self.state.store(Self::POLLED, Relaxed);
        Waker::from(Arc::clone(self))
    }

    /// Whether it has left a wake unanswered since before the last check.
    pub(super) fn check_for_stall(&self) -> bool {
        let suspect = self
            .state
            .compare_exchange(Self::WOKEN, Self::SUSPECTED, Relaxed, Relaxed);
        suspect == Err(Self::SUSPECTED)
    }
}

impl Wake for Pulse {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.state.fetch_max(Self::WOKEN, Relaxed);
        let waker = self.waker.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}
