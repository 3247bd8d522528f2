//! A caller that its batch has not answered: it runs the body, or shares another caller's run.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::seat::Seat;
use super::shared_run::{RunState, SharedRun};
use crate::erased::Erased;
use crate::function::Shortcut;
use crate::limit::{BodyPace, BodyPlace, BodySlot, Link};
use crate::request::{CacheMiss, CacheReads};
use crate::rt::reentry::{FunctionId, Inside, Marked};
use crate::rt::{self, Timer};

pub(super) struct Fallback {
    function: FunctionId,
    /// `None` if it needs no slot and no turn.
    place: Option<(BodyPlace, BodyPace)>,
    run: Option<Arc<SharedRun>>,
    /// How long others wait for this caller's run.
    max_wait: Duration,
    patience: Patience,
    /// Under `on_timeout`: when it stops waiting for anything, and the timer for that.
    deadline: Option<(Instant, Option<Timer>)>,
}

/// How long this caller goes on waiting for another caller's run of the body, before it runs its own.
enum Patience {
    Untried,
    Timed(Timer),
    Spent,
}

pub(super) enum Progress {
    /// There is no slot, or no turn.
    Refused,
    /// Another caller is running the body for this key.
    Following,
    Shared(Arc<Erased>),
    RunBody(BodyRun),
    /// For `on_timeout`.
    TimedOut,
}

impl Fallback {
    /// Without a `link`, it needs no slot and no turn.
    pub(super) fn new(
        function: FunctionId,
        link: Option<&Link>,
        run: Option<Arc<SharedRun>>,
        max_wait: Duration,
        deadline: Option<Instant>,
    ) -> Self {
        Self {
            function,
            place: link.map(|it| (BodyPlace::new(it.clone()), BodyPace::new(it.clone()))),
            run,
            max_wait,
            patience: Patience::Untried,
            deadline: deadline.map(|at| (at, None)),
        }
    }

    pub(super) fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    /// It takes a slot only if `room` of them are free.
    pub(super) fn poll(&mut self, room: usize, waker: &Waker) -> Progress {
        let progress = self.advance(room, waker);
        if let (Progress::Refused | Progress::Following, Some((at, timer))) =
            (&progress, &mut self.deadline)
        {
            *timer = Timer::start(*at, waker);
            if timer.is_none() {
                return Progress::TimedOut;
            }
        }
        progress
    }

    /// A run is claimed only with a slot in hand, so that nobody follows a caller that still queues.
    fn advance(&mut self, room: usize, waker: &Waker) -> Progress {
        loop {
            let state = self.run.as_ref().map(|run| run.watch(waker));
            match state {
                Some(RunState::Succeeded(value)) => return Progress::Shared(value),
                // A runner that others depend on cannot leave its batch to follow.
                Some(RunState::Running { .. }) if room > 1 => return Progress::Refused,
                Some(RunState::Running { patience_ends }) if self.waits(patience_ends, waker) => {
                    if let Some((place, pace)) = &mut self.place {
                        place.withdraw();
                        pace.withdraw();
                    }
                    return Progress::Following;
                }
                _ => {}
            }
            let Some(slot) = self.take_slot_and_turn(room, waker) else {
                return Progress::Refused;
            };
            let lead = match (state, &self.run) {
                (Some(RunState::Unclaimed), Some(run)) => {
                    if !run.claim(rt::now() + self.max_wait) {
                        continue;
                    }
                    let (run, reads) = (Arc::clone(run), CacheReads::from_now());
                    Some(Lead { run, reads })
                }
                _ => None,
            };
            return Progress::RunBody(BodyRun(Some(Box::new(Duties {
                lead,
                slot: slot.map(|slot| (slot, self.function)),
                ..Duties::default()
            }))));
        }
    }

    /// `None` if it must wait. Otherwise its slot, if it needs one.
    fn take_slot_and_turn(&mut self, room: usize, waker: &Waker) -> Option<Option<BodySlot>> {
        let Some((place, pace)) = &mut self.place else {
            return Some(None);
        };
        let mut has_turn = || match room {
            1 => pace.take_turn(waker),
            _ => pace.is_unlimited(),
        };
        // A call made by a body uses that body's slot, or it would queue behind its own parent.
        match Inside::Body(self.function).holds() {
            true => has_turn().then_some(None),
            false => place.enter_if(room, waker, has_turn).map(Some),
        }
    }

    /// Whether it goes on waiting. It does not if there is no runtime left to time that.
    fn waits(&mut self, until: Instant, waker: &Waker) -> bool {
        self.patience = match &self.patience {
            Patience::Spent => Patience::Spent,
            Patience::Timed(timer) if timer.has_fired() => Patience::Spent,
            _ => Timer::start(until, waker).map_or(Patience::Spent, Patience::Timed),
        };
        !matches!(self.patience, Patience::Spent)
    }
}

/// What a caller holds while it runs the body. Boxed, because it is part of every call's future.
#[derive(Default)]
pub(crate) struct BodyRun(Option<Box<Duties>>);

#[derive(Default)]
struct Duties {
    /// Dropped before the slot is freed, so that the next in line sees how the run ended.
    lead: Option<Lead>,
    slot: Option<(BodySlot, FunctionId)>,
    cache_miss: Option<Box<CacheMiss>>,
    /// In a batch that was too small to send, which so stays in flight while the body runs.
    stand_in: Option<(BodySlot, Seat)>,
    _shortcut: Option<Shortcut>,
}

impl BodyRun {
    pub(super) fn by(shortcut: Shortcut) -> Self {
        Self(Some(Box::new(Duties {
            _shortcut: Some(shortcut),
            ..Duties::default()
        })))
    }

    pub(super) fn keep(&mut self, seat: Seat) {
        let slot = BodySlot::stand_in(seat.batch.link().clone());
        self.0.get_or_insert_default().stand_in = Some((slot, seat));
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

    /// Hold the result during each poll of the body.
    pub(crate) fn mark_thread(&self) -> Option<Marked> {
        let (_, function) = self.0.as_ref()?.slot.as_ref()?;
        Some(Inside::Body(*function).mark())
    }

    /// The body returned a value. It is copied only if other callers or the cache want it.
    pub(crate) fn succeed(self, copy: &dyn Fn() -> Arc<Erased>) {
        let Some(mut duties) = self.returned(true) else {
            return;
        };
        // A value that may come from this request's cache must not reach another request.
        if let Some(lead) = duties.lead.as_ref().filter(|lead| !lead.reads.any_hits()) {
            lead.run.end(RunState::Succeeded(copy()));
        }
        if let Some(cache_miss) = duties.cache_miss.take() {
            cache_miss.fill(copy());
        }
    }

    /// The body returned an error.
    pub(crate) fn fail(self) {
        self.returned(false);
    }

    fn returned(self, is_ok: bool) -> Option<Box<Duties>> {
        let mut duties = self.0?;
        if let Some((slot, _)) = &mut duties.slot {
            slot.body_returned(is_ok);
        }
        if let Some((slot, _)) = &mut duties.stand_in {
            slot.body_returned(is_ok);
        }
        Some(duties)
    }
}

/// Held by the caller whose run the others wait for. However that run ends, they are let go.
struct Lead {
    run: Arc<SharedRun>,
    reads: CacheReads,
}

impl Drop for Lead {
    fn drop(&mut self) {
        self.run.end(RunState::Failed);
    }
}
