//! One call under `single_flight`, until it has an answer or must run the body.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, Waker};
use std::{mem, ptr};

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

thread_local! {
    /// The flight that this thread last followed. A hot key's next call finds it without writing to
    /// anything shared but the flight and its lock.
    static LAST_FOLLOWED: RefCell<Weak<Handle>> = const { RefCell::new(Weak::new()) };
}

/// What a call has become in its flight.
enum Role {
    Leader(Arc<Pulse>),
    Follower { number: usize, is_watched: bool },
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
    let deadline = || rt::now() + function.settings.max_wait();
    let shares_at = function.options.share_in_flight.then(rt::now);
    let mut waker = Some(waker);
    // Gives the flight's handle too, unless that is the `known` one.
    let mut enter = |partition: &Arc<Partition>, known: Option<&Arc<Handle>>| {
        let state = &mut *partition.state.lock();
        if state.is_retired {
            return None;
        }
        let is_watched = state.is_watched();
        let flight = state.flights.join(shares_at, deadline, || {
            let (partition, end) = (Arc::clone(partition), OnceLock::new());
            Arc::new(Handle { partition, end })
        });
        let role = match flight.lead() {
            Some(pulse) => Role::Leader(pulse),
            None => Role::Follower {
                number: flight.follow(waker.take()?),
                is_watched,
            },
        };
        let is_known = known.is_some_and(|known| Arc::ptr_eq(known, &flight.handle));
        Some((role, (!is_known).then(|| Arc::clone(&flight.handle))))
    };

    let last = LAST_FOLLOWED.try_with(|last| last.borrow().upgrade());
    let last = last.ok().flatten().filter(|last| {
        ptr::eq(last.partition.function, function) && last.partition.key.equals(runtime, &parts)
    });
    let entered = last.as_ref().and_then(|it| enter(&it.partition, Some(it)));
    let (role, new) = entered.unwrap_or_else(|| {
        let enter = |partition: &Arc<Partition>| enter(partition, None);
        function
            .enter_partition(runtime, &parts, Partition::new, enter)
            .1
    });
    if let (Role::Follower { .. }, Some(new)) = (&role, &new) {
        let _ = LAST_FOLLOWED.try_with(|last| last.replace(Arc::downgrade(new)));
    }
    let handle = new.or(last).expect("it is the one or the other");
    match role {
        Role::Leader(pulse) => Stage::RunBody(Run::leading(handle, pulse)),
        Role::Follower { number, is_watched } => {
            let number = Some(number);
            let follower = Follower { handle, number };
            if !is_watched {
                follower.handle.partition.watch(None);
            }
            Stage::Following(follower)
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
