//! The flights of one key: who may join which, when each starts, and when it needs a new leader.
//!
//! It has no clock or lock. `T` is what a flight's callers hold, and names the flight.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::leader::Pulse;

/// A run that has lasted for this many times `max_wait` may have hung, so a follower starts another.
const HUNG: u32 = 10;

/// Where one caller follows, more mostly do. Their list grows under the lock.
const FIRST_FOLLOWERS: usize = 16;

/// Followers to wake, once the lock has been let go.
pub(super) type Wakes = SmallVec<[Waker; 1]>;

/// Oldest first. Only the last may take callers.
pub(super) struct Flights<T>(SmallVec<[Flight<T>; 2]>);

pub(super) struct Flight<T> {
    pub(super) handle: Arc<T>,
    /// By follower. `None` if a wake is on its way, or the caller no longer follows.
    pub(super) wakers: Vec<Option<Waker>>,
    pub(super) followers: usize,
    pub(super) calls: u64,
    /// `max_wait` after its body was first started.
    recent_until: Option<Instant>,
    phase: Phase,
}

enum Phase {
    /// Waits for the flight before it to end, until this time at most.
    Gathering(Instant),
    /// The next of its callers to be polled leads it.
    Due,
    Led {
        leader: Arc<Pulse>,
        /// When this leader started its body.
        since: Option<Instant>,
    },
}

impl<T> Flights<T> {
    pub(super) fn new() -> Self {
        Self(SmallVec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn followers(&self) -> usize {
        self.0.iter().map(|flight| flight.followers).sum()
    }

    /// The flight for a newcomer: one whose body has not been started, so that the answer is no older
    /// than the call. Under `share_in_flight`, a recent one will do, and `shares_at` is the time.
    #[inline]
    pub(super) fn join(
        &mut self,
        shares_at: Option<Instant>,
        deadline: impl FnOnce() -> Instant,
        new_handle: impl FnOnce() -> Arc<T>,
    ) -> &mut Flight<T> {
        let is_recent = |until| shares_at.is_some_and(|now| now < until);
        if !self
            .0
            .last()
            .is_some_and(|it| it.recent_until.is_none_or(is_recent))
        {
            let phase = match self.is_empty() || shares_at.is_some() {
                true => Phase::Due,
                false => Phase::Gathering(deadline()),
            };
            self.0.push(Flight {
                handle: new_handle(),
                wakers: Vec::new(),
                followers: 0,
                calls: 0,
                recent_until: None,
                phase,
            });
        }
        let flight = self.0.last_mut().expect("there is one now");
        flight.calls += 1;
        flight
    }

    /// `None` if it has ended.
    pub(super) fn find(&mut self, handle: &Arc<T>) -> Option<&mut Flight<T>> {
        self.position(handle).map(|position| &mut self.0[position])
    }

    fn position(&self, handle: &Arc<T>) -> Option<usize> {
        self.0.iter().position(|it| Arc::ptr_eq(&it.handle, handle))
    }

    /// Takes a flight out, and lets the next one start. A success also serves the older flights,
    /// whose callers all came before its run began, so it takes them `with_older`.
    pub(super) fn end(
        &mut self,
        handle: &Arc<T>,
        with_older: bool,
        wakes: &mut Wakes,
    ) -> SmallVec<[Flight<T>; 1]> {
        let Some(last) = self.position(handle) else {
            return SmallVec::new();
        };
        let first = if with_older { 0 } else { last };
        let ended = self.0.drain(first..=last).collect();
        let next = self.0.get_mut(first);
        if let Some(next) = next.filter(|it| matches!(it.phase, Phase::Gathering(_))) {
            next.nominate(wakes);
        }
        ended
    }

    pub(super) fn end_all(&mut self) -> SmallVec<[Flight<T>; 1]> {
        self.0.drain(..).collect()
    }

    /// Starts a flight that has gathered for long enough. Gives the time at which one will have.
    pub(super) fn check_gathering(&mut self, now: Instant, wakes: &mut Wakes) -> Option<Instant> {
        let flight = self.0.last_mut()?;
        match flight.phase {
            Phase::Gathering(until) if now < until => return Some(until),
            Phase::Gathering(_) => flight.nominate(wakes),
            Phase::Due | Phase::Led { .. } => {}
        }
        None
    }

    /// Replaces the leaders that have stalled or seem hung. Such a leader runs on, and may still answer.
    pub(super) fn check_leaders(&mut self, max_wait: Duration, now: Instant, wakes: &mut Wakes) {
        for flight in self.0.iter_mut().filter(|flight| flight.followers > 0) {
            match &flight.phase {
                Phase::Gathering(_) => {}
                // The nominee has not come, and may have stalled too.
                Phase::Due => wakes.extend(flight.wakers.iter_mut().rev().filter_map(Option::take)),
                Phase::Led { leader, since } => {
                    let is_hung = since.is_some_and(|since| now >= since + max_wait * HUNG);
                    if is_hung || leader.check_for_stall() {
                        flight.nominate(wakes);
                    }
                }
            }
        }
    }
}

impl<T> Flight<T> {
    /// Gives the caller the lead, if the flight needs a leader.
    #[inline]
    pub(super) fn lead(&mut self) -> Option<Arc<Pulse>> {
        let pulse = matches!(self.phase, Phase::Due).then(Arc::<Pulse>::default)?;
        let (leader, since) = (Arc::clone(&pulse), None);
        self.phase = Phase::Led { leader, since };
        Some(pulse)
    }

    /// Gives the follower's number.
    #[inline]
    pub(super) fn follow(&mut self, waker: Waker) -> usize {
        if self.followers == 0 {
            self.wakers.reserve(FIRST_FOLLOWERS);
        }
        self.followers += 1;
        self.wakers.push(Some(waker));
        self.wakers.len() - 1
    }

    /// Gives back the waker, to drop outside the lock.
    pub(super) fn unfollow(&mut self, follower: usize, wakes: &mut Wakes) -> Option<Waker> {
        self.followers -= 1;
        let waker = self.wakers[follower].take();
        // One that has been woken may have been the nominee.
        if waker.is_none() && matches!(self.phase, Phase::Due) {
            self.nominate(wakes);
        }
        waker
    }

    pub(super) fn begin(&mut self, pulse: &Arc<Pulse>, max_wait: Duration, now: Instant) {
        self.recent_until.get_or_insert(now + max_wait);
        match &mut self.phase {
            Phase::Led { leader, since } if Arc::ptr_eq(leader, pulse) => *since = Some(now),
            _ => {}
        }
    }

    /// A caller that was given the lead has been dropped.
    pub(super) fn resign(&mut self, pulse: &Arc<Pulse>, wakes: &mut Wakes) {
        if matches!(&self.phase, Phase::Led { leader, .. } if Arc::ptr_eq(leader, pulse)) {
            self.nominate(wakes);
        }
    }

    pub(super) fn is_unwanted(&self) -> bool {
        self.followers == 0 && !matches!(self.phase, Phase::Led { .. })
    }

    /// Asks the youngest follower to lead: the oldest is the next to give up.
    fn nominate(&mut self, wakes: &mut Wakes) {
        self.phase = Phase::Due;
        wakes.extend(self.wakers.iter_mut().rev().find_map(Option::take));
    }
}
