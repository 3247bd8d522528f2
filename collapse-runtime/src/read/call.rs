//! One call, from its start until it has an answer or must run the body.

use std::hash::Hash;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::attempt::{self, Fetch};
use super::batch::End;
use super::fallback::{BodyRun, Fallback, Progress};
use super::keys::{KeyHash, Newcomer};
use super::machine::{Arrival, Release, Step, Want};
use super::partition::{self, Function};
use super::route::Route;
use super::seat::Seat;
use super::tries::{AfterRefusal, Tries};
use crate::erased::{Compared, Erased, Part};
use crate::function::Shortcut;
use crate::gather;
use crate::limit::Pace;
use crate::observe::{Cause, Counter};
use crate::request::CacheMiss;
use crate::rt::reentry::{FunctionId, Inside};
use crate::rt::{self, Lookout, Runtime, TaskId};

/// What a call has come to.
pub(crate) enum Turn<'a> {
    /// The batch's answers, and this caller's key among them.
    Answered(&'a Erased, Want),
    /// A value from another caller's run of the body, or from the request cache.
    Shared(Arc<Erased>),
    /// For `on_error`.
    Rejected(Arc<Erased>),
    /// For `on_timeout`.
    TimedOut,
    RunBody(BodyRun),
}

pub(crate) struct Call {
    stage: Stage,
    cache_miss: Option<Box<CacheMiss>>,
    /// Decided while joining, so that the first poll takes no lock.
    arrival: Arrival,
    lookout: Lookout,
}

/// A call passes through these from top to bottom, and skips those that it does not need.
enum Stage {
    /// It has a `Fallback` once it has been released and has found no slot.
    InBatch(Seat, Option<Box<Fallback>>),
    /// It has no batch any more, and waits for a slot or for another caller's run of the body.
    FallingBack(Box<Fallback>),
    Shared(Arc<Erased>),
    Rejected(Arc<Erased>),
    TimedOut,
    RunBody(BodyRun),
}

/// What a call in a batch does next.
enum Next {
    Sleep,
    /// Read how the batch ended.
    Collect,
    Leave(Stage),
    /// Run the body in the batch's place.
    StandIn(BodyRun),
}

impl Call {
    /// `waker` must be that of the poll in which this call is first polled.
    pub(crate) fn new<K>(
        function: &'static Function,
        scope: &[&dyn Part],
        key: K,
        weight: usize,
        waker: Waker,
    ) -> Self
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        let inside = Inside::Batch(FunctionId::of(function));
        let (runtime, cache_miss) = match Route::of(function, inside, scope, &Compared(&key)) {
            Route::Collapsed(runtime, cache_miss) => (runtime, cache_miss),
            Route::Body(cache_miss) => {
                // Not left to the return: Rust leaks a return value if a local's `Drop` panics.
                drop(key);
                return Self::at(
                    Stage::RunBody(BodyRun::default()),
                    Arrival::Poll,
                    cache_miss,
                );
            }
            Route::Cached(value) => {
                drop(key);
                return Self::at(Stage::Shared(value), Arrival::Poll, None);
            }
        };
        if let Some(shortcut) = take_shortcut(function, &runtime, weight) {
            drop(key);
            let stage = Stage::RunBody(BodyRun::by(shortcut));
            return Self::at(stage, Arrival::Poll, cache_miss);
        }
        let (hash, mut key) = (KeyHash::of(&key, &function.hasher), Some(key));
        let mut newcomer = Newcomer {
            hash,
            key: &mut key,
            weight,
            waker: Some(waker),
        };
        let (seat, arrival) =
            match Seat::take_in_buffer(function, runtime.id(), scope, &mut newcomer) {
                Some(seat) => (seat, Arrival::Wait),
                None => Seat::take(function, runtime.id(), scope, newcomer),
            };
        // Likewise, if it was equal to one that the batch has.
        drop(key);
        Self::at(Stage::InBatch(seat, None), arrival, cache_miss)
    }

    #[inline]
    fn at(stage: Stage, arrival: Arrival, cache_miss: Option<Box<CacheMiss>>) -> Self {
        Self {
            stage,
            cache_miss,
            arrival,
            lookout: Lookout::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> Poll<Turn<'_>> {
        TaskId::note_poll(cx.waker());
        // Even if the batch has ended since the join, a wake is on its way.
        let is_ready = match mem::replace(&mut self.arrival, Arrival::Poll) {
            Arrival::Wait => false,
            Arrival::Requeue => {
                cx.waker().wake_by_ref();
                false
            }
            Arrival::Yield => {
                rt::yield_to_scheduler(cx);
                false
            }
            Arrival::Poll => self.is_answered() || self.advance(cx, fetch),
        };
        if !is_ready && !self.lookout.finds_runtime_blocked(cx.waker()) {
            return Poll::Pending;
        }
        // A batch future that is still here was taken over, or will never be woken.
        fetch.stop();
        if !is_ready {
            self.leave_blocked_runtime();
        }
        Poll::Ready(match &mut self.stage {
            Stage::InBatch(seat, _) => match (seat.batch.end.get(), seat.want()) {
                (Some(End::Answered(answers)), Some(want)) => Turn::Answered(&**answers, want),
                (Some(End::Rejected(error)), _) => Turn::Rejected(Arc::clone(error)),
                _ => unreachable!("only a reply keeps a caller in a batch that has ended"),
            },
            Stage::FallingBack(_) => unreachable!("a caller that is falling back is not ready"),
            Stage::Shared(value) => Turn::Shared(Arc::clone(value)),
            Stage::Rejected(error) => Turn::Rejected(Arc::clone(error)),
            Stage::TimedOut => Turn::TimedOut,
            Stage::RunBody(run) => Turn::RunBody(mem::take(run).caching(self.cache_miss.take())),
        })
    }

    #[inline]
    fn is_answered(&self) -> bool {
        matches!(&self.stage, Stage::InBatch(seat, _)
            if matches!(seat.batch.end.get(), Some(End::Answered(_))) && seat.want().is_some())
    }

    #[cfg(all(test, collapse_loom))]
    pub(super) fn next_buffered_id(&self) -> u32 {
        match &self.stage {
            Stage::InBatch(seat, _) => seat.batch.buffer.next_id(),
            _ => 0,
        }
    }

    /// Nothing that it waits for can happen, so it has timed out, and a body needs no slot.
    #[cold]
    fn leave_blocked_runtime(&mut self) {
        let has_deadline = match &self.stage {
            Stage::InBatch(seat, _) => {
                let function = seat.batch.partition.function;
                if !function.options.on_timeout {
                    function.telemetry.count_fallbacks(Cause::Timeout, 1);
                }
                function.options.on_timeout
            }
            Stage::FallingBack(fallback) => fallback.has_deadline(),
            _ => false,
        };
        self.stage = match has_deadline {
            true => Stage::TimedOut,
            false => Stage::RunBody(BodyRun::default()),
        };
    }

    /// Goes through the stages until it must wait. Whether it has come to a [`Turn`].
    fn advance(&mut self, cx: &mut Context<'_>, fetch: &mut dyn Fetch) -> bool {
        loop {
            let next = match &mut self.stage {
                Stage::InBatch(seat, fallback) => match take_part(seat, fallback, cx, fetch) {
                    Next::Sleep => return false,
                    Next::Leave(next) => next,
                    Next::StandIn(mut run) => {
                        if let Stage::InBatch(seat, _) =
                            mem::replace(&mut self.stage, Stage::TimedOut)
                        {
                            run.keep(seat);
                        }
                        Stage::RunBody(run)
                    }
                    Next::Collect => match seat.batch.end.get() {
                        Some(End::Unanswered) => leave_for_body(seat, fallback, Cause::Timeout),
                        Some(End::Answered(_) | End::Rejected(_)) if seat.want().is_none() => {
                            leave_for_body(seat, fallback, Cause::Panic)
                        }
                        // Left to `after_refusal`.
                        Some(End::Refused(..)) => {
                            fetch.stop();
                            return false;
                        }
                        _ => return true,
                    },
                },
                Stage::FallingBack(fallback) => match fallback.poll(1, cx.waker()) {
                    Progress::Refused | Progress::Following => return false,
                    Progress::Shared(value) => Stage::Shared(value),
                    Progress::RunBody(run) => Stage::RunBody(run),
                    Progress::TimedOut => Stage::TimedOut,
                },
                Stage::Shared(_) | Stage::Rejected(_) | Stage::TimedOut | Stage::RunBody(_) => {
                    return true;
                }
            };
            // Before the seat goes, so that a successor finds the batch's connection free.
            fetch.stop();
            self.stage = next;
        }
    }

    /// Under `retry_after`, this must follow each poll that is pending.
    pub(crate) fn after_refusal(&mut self, tries: &mut Tries, waker: &Waker) -> AfterRefusal {
        let refusal = match &mut self.stage {
            Stage::InBatch(seat, fallback) => match seat.batch.end.get() {
                Some(End::Refused(made, error)) => Some((*made, error.clone(), seat, fallback)),
                _ => None,
            },
            _ => None,
        };
        let Some((made, error, seat, fallback)) = refusal else {
            return match tries.has_timed_out(waker) {
                true => AfterRefusal::TimedOut,
                false => AfterRefusal::NotRefused,
            };
        };
        let function = seat.batch.partition.function;
        if tries.count(
            made,
            function.options.on_timeout.then_some(seat.batch.deadline),
        ) {
            return AfterRefusal::JoinAgain;
        }
        // A batch that is tried only once leaves its calls to be counted with their next.
        function
            .telemetry
            .count(Counter::Calls, u64::from(made == 1));
        self.stage = match error {
            Some(error) => Stage::Rejected(error),
            None => leave_for_body(seat, fallback, Cause::Error),
        };
        AfterRefusal::GaveUp
    }

    /// For `verify` under a rate: takes a turn, if there is one that nobody waits for.
    pub(crate) fn takes_spare_turn(&mut self) -> bool {
        matches!(&self.stage, Stage::InBatch(seat, _) if Pace::new(seat.batch.link().clone()).take_turn(true, Waker::noop()))
    }

    /// The batch was answered, but has nothing for this caller.
    pub(crate) fn fall_back(&mut self, cause: Cause) {
        if let Stage::InBatch(seat, fallback) = &mut self.stage {
            self.stage = leave_for_body(seat, fallback, cause);
        }
    }

    /// Whether its [`Turn`] was the batch's doing, and came from no body or cache.
    pub(crate) fn was_decided_by_batch(&self) -> bool {
        matches!(self.stage, Stage::InBatch(..) | Stage::TimedOut)
    }

    /// For `verify`: the body runs too, with no slot, and the request cache gets its answer.
    pub(crate) fn run_body_too(&mut self) -> BodyRun {
        BodyRun::default().caching(self.cache_miss.take())
    }

    /// Copies the answer only if the request cache wants it.
    #[inline]
    pub(crate) fn remember(&mut self, copy: &dyn Fn() -> Arc<Erased>) {
        if let Some(cache_miss) = self.cache_miss.take() {
            cache_miss.fill(copy());
        }
    }
}

/// If a batch of this one key would be too small to send, and would wait for nothing.
#[inline]
fn take_shortcut(
    function: &'static Function,
    runtime: &Runtime,
    weight: usize,
) -> Option<Shortcut> {
    function.take_shortcut(runtime, || {
        let limits = partition::limits(function, &function.monitor(runtime.id()));
        limits.min_batch_size > Some(1)
            && !gather::is_full(&limits, 1, weight)
            && limits.window.is_none()
            && limits.max_concurrent_batches.is_none()
    })
}

/// Does what the batch asks of this caller, step by step.
fn take_part(
    seat: &mut Seat,
    fallback: &mut Option<Box<Fallback>>,
    cx: &mut Context<'_>,
    fetch: &mut dyn Fetch,
) -> Next {
    let (mut known_step, mut permit) = (None, None);
    loop {
        if known_step.is_none() && seat.has_ended() {
            return Next::Collect;
        }
        let Seat { batch, caller, .. } = &*seat;
        let step =
            known_step.unwrap_or_else(|| batch.poll(*caller, cx.waker(), &mut permit.take()));
        if matches!(step, Step::Wait | Step::NeedSlot { .. } | Step::Start(..)) {
            fetch.stop();
        }
        known_step = match step {
            Step::Wait | Step::WaitAsRunner => return Next::Sleep,
            Step::Yield => {
                rt::yield_to_scheduler(cx);
                return Next::Sleep;
            }
            Step::NeedSlot {
                limit,
                is_paced,
                gives_way,
            } => {
                permit = batch.take_permit(limit, is_paced, gives_way);
                if permit.is_none() {
                    return Next::Sleep;
                }
                None
            }
            Step::Start(attempt, subset) => attempt::start(batch, *caller, attempt, subset, fetch),
            Step::Resume(attempt) => attempt::resume(batch, *caller, attempt, fetch),
            Step::TryBody(release) => match try_body(seat, fallback, release, cx.waker()) {
                Some(stage) => return Next::Leave(stage),
                None => Some(batch.refused(*caller, release.room, cx.waker())),
            },
            Step::RunBody(want) => return stand_in(seat, want, cx.waker()),
            Step::Collect => None,
        };
    }
}

/// The batch is too small to send. Callers of one key still share a run of the body.
fn stand_in(seat: &Seat, want: Option<Want>, waker: &Waker) -> Next {
    let Some(run) = want.and_then(|want| seat.batch.sealed().runs.of(want)) else {
        return Next::StandIn(BodyRun::default());
    };
    let function = seat.batch.partition.function;
    let (id, max_wait) = (FunctionId::of(function), function.settings.max_wait());
    let deadline = function.options.on_timeout.then_some(seat.batch.deadline);
    let mut fallback = Fallback::new(id, None, Some(run), max_wait, deadline);
    match fallback.poll(1, waker) {
        Progress::RunBody(run) => Next::StandIn(run),
        Progress::Shared(value) => Next::Leave(Stage::Shared(value)),
        Progress::TimedOut => Next::Leave(Stage::TimedOut),
        Progress::Refused | Progress::Following => {
            Next::Leave(Stage::FallingBack(Box::new(fallback)))
        }
    }
}

/// The stage that a released caller leaves its batch for, or `None` if it finds no slot.
fn try_body(
    seat: &Seat,
    fallback: &mut Option<Box<Fallback>>,
    release: Release,
    waker: &Waker,
) -> Option<Stage> {
    let Release { cause, room, want } = release;
    let function = seat.batch.partition.function;
    if is_for_on_timeout(function, cause) {
        return Some(Stage::TimedOut);
    }
    let queued = fallback.get_or_insert_with(|| new_fallback(seat, cause, want));
    let stage = match queued.poll(room, waker) {
        Progress::Refused => return None,
        Progress::TimedOut => return Some(Stage::TimedOut),
        Progress::Following => Stage::FallingBack(fallback.take()?),
        Progress::Shared(value) => Stage::Shared(value),
        Progress::RunBody(run) => Stage::RunBody(run),
    };
    function.telemetry.count_fallbacks(cause, 1);
    Some(stage)
}

/// The stage after a batch that has ended with nothing for this caller. It keeps any place in line.
fn leave_for_body(seat: &Seat, fallback: &mut Option<Box<Fallback>>, cause: Cause) -> Stage {
    let function = seat.batch.partition.function;
    if is_for_on_timeout(function, cause) {
        return Stage::TimedOut;
    }
    function.telemetry.count_fallbacks(cause, 1);
    Stage::FallingBack(
        fallback
            .take()
            .unwrap_or_else(|| new_fallback(seat, cause, seat.want())),
    )
}

fn is_for_on_timeout(function: &Function, cause: Cause) -> bool {
    function.options.on_timeout && matches!(cause, Cause::Timeout | Cause::Abandoned)
}

fn new_fallback(seat: &Seat, cause: Cause, want: Option<Want>) -> Box<Fallback> {
    let (batch, function) = (&seat.batch, seat.batch.partition.function);
    let max_wait = function.settings.max_wait();
    // Callers go on joining a withheld batch, so neither its deadline nor an earlier caller's run is theirs.
    let (deadline, sealed) = match cause {
        Cause::Suspended => (rt::now() + max_wait, None),
        _ => (batch.deadline, batch.sealed.get()),
    };
    Box::new(Fallback::new(
        FunctionId::of(function),
        Some(batch.link()),
        sealed
            .zip(want)
            .and_then(|(sealed, want)| sealed.runs.of(want)),
        max_wait,
        function.options.on_timeout.then_some(deadline),
    ))
}
