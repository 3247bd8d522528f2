//! One call under `single_flight`, until it has an answer or must run the body.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use smallvec::SmallVec;

use super::leader::{Pulse, Run};
use super::partition::{End, Function, Handle, Partition};
use crate::erased::{Erased, Part};
use crate::read::route::Route;
use crate::request::CacheMiss;
use crate::rt::reentry::{FunctionId, Inside};
use crate::rt::{self, Lookout, RuntimeId};

/// What a call has come to.
pub(crate) enum Turn<'a> {
    Value(&'a Erased),
    /// The copies of the leader's error, of which this caller takes one.
    Errors(&'a Erased),
    RunBody(Run),
}

pub(crate) struct Call {
    stage: Stage,
    cache_miss: Option<Box<CacheMiss>>,
    /// It has just left its waker with its flight, so that the first poll takes no lock.
    is_new: bool,
    lookout: Lookout,
}

enum Stage {
    Following(Follower),
    Cached(Arc<Erased>),
    RunBody(Run),
}

struct Follower {
    handle: Arc<Handle>,
    /// `None` once it has taken the lead.
    number: Option<usize>,
}

impl Call {
    /// `waker` must be that of the poll in which this call is first polled.
    pub(crate) fn new(
        function: &'static Function,
        scope: &[&dyn Part],
        key: &dyn Part,
        waker: Waker,
    ) -> Self {
        let inside = Inside::Body(FunctionId::of(function));
        let (stage, cache_miss) = match Route::of(function, inside, scope, key) {
            Route::Collapsed(runtime, miss) => {
                (join(function, runtime.id(), scope, key, waker), miss)
            }
            Route::Body(miss) => (Stage::RunBody(Run::default()), miss),
            Route::Cached(value) => (Stage::Cached(value), None),
        };
        Self {
            stage,
            cache_miss,
            is_new: true,
            lookout: Lookout::default(),
        }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Turn<'_>> {
        if let Stage::Following(follower) = &mut self.stage {
            // Even if the flight has ended since the join, a wake is on its way.
            let is_new = mem::take(&mut self.is_new);
            let run = if is_new {
                None
            } else {
                follower.poll(cx.waker())
            };
            if let Some(run) = run {
                self.stage = Stage::RunBody(run);
            } else if is_new || follower.handle.end.get().is_none() {
                if !self.lookout.finds_runtime_blocked(cx.waker()) {
                    return Poll::Pending;
                }
                self.stage = Stage::RunBody(Run::default());
            }
        }
        Poll::Ready(match &mut self.stage {
            Stage::Following(follower) => match follower.handle.end.get() {
                Some(End::Value(value)) => {
                    if let Some(cache_miss) = self.cache_miss.take() {
                        cache_miss.fill(Arc::clone(value));
                    }
                    Turn::Value(&**value)
                }
                Some(End::Errors(errors)) => Turn::Errors(&**errors),
                Some(End::Unshared) | None => {
                    let run = Run::alone(&follower.handle.partition);
                    Turn::RunBody(run.caching(self.cache_miss.take()))
                }
            },
            Stage::Cached(value) => Turn::Value(&**value),
            Stage::RunBody(run) => Turn::RunBody(mem::take(run).caching(self.cache_miss.take())),
        })
    }

    /// There was no copy of the error left for this caller, who joined while they were made.
    pub(crate) fn run_alone(&mut self) -> Run {
        let Stage::Following(follower) = &self.stage else {
            unreachable!("only a follower is given errors")
        };
        Run::alone(&follower.handle.partition).caching(self.cache_miss.take())
    }
}

#[inline]
fn join(
    function: &'static Function,
    runtime: RuntimeId,
    scope: &[&dyn Part],
    key: &dyn Part,
    waker: Waker,
) -> Stage {
    let mut parts = SmallVec::<[&dyn Part; 4]>::from_slice(scope);
    parts.push(key);
    let (shares_in_flight, max_wait) = (
        function.options.share_in_flight,
        function.settings.max_wait(),
    );
    let mut waker = Some(waker);
    let enter = |partition: &Arc<Partition>, _| {
        let mut state = partition.state.lock();
        if state.is_retired {
            return None;
        }
        let flight = state.flights.join(shares_in_flight, max_wait, rt::now, || {
            let (partition, end) = (Arc::clone(partition), OnceLock::new());
            Arc::new(Handle { partition, end })
        });
        let role: Result<Arc<Pulse>, usize> = match flight.lead() {
            Some(pulse) => Ok(pulse),
            None => Err(flight.follow(waker.take()?)),
        };
        Some((Arc::clone(&flight.handle), role, flight.followers == 1))
    };
    match function.enter_partition(runtime, &parts, Partition::new, enter) {
        (_, (handle, Ok(pulse), _)) => Stage::RunBody(Run::leading(handle, pulse)),
        (partition, (handle, Err(number), is_first)) => {
            let number = Some(number);
            let stage = Stage::Following(Follower { handle, number });
            if is_first {
                partition.watch(None);
            }
            stage
        }
    }
}

impl Follower {
    /// Takes the lead, if its flight needs a leader.
    #[inline]
    fn poll(&mut self, waker: &Waker) -> Option<Run> {
        let number = self.number.filter(|_| self.handle.end.get().is_none())?;
        let (pulse, _old_waker) = self.handle.partition.update(|state, chores| {
            let flight = state.flights.find(&self.handle)?;
            Some(match flight.lead() {
                Some(pulse) => (Some(pulse), flight.unfollow(number, &mut chores.wakes)),
                None => (None, flight.wakers[number].replace(waker.clone())),
            })
        })?;
        let run = Run::leading(Arc::clone(&self.handle), pulse?);
        self.number = None;
        Some(run)
    }

    #[cold]
    fn leave(&self, number: usize) {
        let _old_waker = self.handle.partition.update(|state, chores| {
            let waker = state
                .flights
                .find(&self.handle)?
                .unfollow(number, &mut chores.wakes);
            state.end_if_unwanted(&self.handle, chores);
            waker
        });
    }
}

impl Drop for Follower {
    #[inline]
    fn drop(&mut self) {
        if let (None, Some(number)) = (self.handle.end.get(), self.number) {
            self.leave(number);
        }
    }
}
