//! A request's wait for its *turn*: under `max_requests_per_second`, and through a pause that the
//! service has asked for.
//!
//! The turns of a rate are the slots of a gate that nobody gives back, so that each lapses in its time.

use std::sync::OnceLock;
use std::task::Waker;
use std::time::Instant;

use super::gate::{Place, Slot};
use super::link::Link;
use super::monitor::GateFor;
use crate::control::spacing;
use crate::rt::{self, Mutex, Timer};

/// A body that has stalled among the batches makes way for another after this many times `max_wait`.
const FRONT_LEASE: u32 = 10;

/// A batch's way to its turn.
pub(crate) struct Pace {
    link: Link,
    place: OnceLock<Place>,
    end_of_pause: Mutex<Option<Timer>>,
}

impl Pace {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            link,
            place: OnceLock::new(),
            end_of_pause: Mutex::default(),
        }
    }

    /// Takes a turn, or has `waker` woken when there may be one. If it `gives_way`, others go first.
    pub(crate) fn take_turn(&self, gives_way: bool, waker: &Waker) -> bool {
        let _entered = self.link.runtime.enter();
        let paused_until = self.link.monitor.end_of_pause(self.link.scope, rt::now());
        if let Some(timer) = paused_until.and_then(|end| Timer::start(end, waker)) {
            let _old_timer = self.end_of_pause.lock().replace(timer);
            self.withdraw();
            return false;
        }
        let Some(rate) = self.rate() else {
            return true;
        };
        let place = self.place.get_or_init(|| self.place_at(GateFor::Turns));
        if gives_way {
            place.give_way();
        }
        let (requests, within) = spacing(rate);
        let slot = place.try_enter(requests, 1, within, Some(waker));
        slot.map(Slot::leave_to_lapse).is_some()
    }

    /// Leaves the queue, and keeps its seniority.
    pub(crate) fn withdraw(&self) {
        self.place.get().into_iter().for_each(Place::withdraw);
    }

    fn rate(&self) -> Option<usize> {
        self.link.monitor.owner.settings.max_requests_per_second()
    }

    fn place_at(&self, gate: GateFor) -> Place {
        self.link.monitor.gate(gate, &self.link.runtime).place()
    }
}

/// A body's way to its turn.
///
/// A batch serves many callers with a turn, so a body gives way until it has waited for `max_wait`.
/// Then bodies go to the *front*, to queue among the batches. They do so one at a time, or the callers
/// of one late batch would keep all others waiting for a turn each.
pub(crate) struct BodyPace {
    pace: Pace,
    since: Option<Instant>,
    end_of_wait: Option<Timer>,
    place_for_front: Option<Place>,
    front: Option<Slot>,
}

impl BodyPace {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            pace: Pace::new(link),
            since: None,
            end_of_wait: None,
            place_for_front: None,
            front: None,
        }
    }

    /// As [`Pace::take_turn`].
    pub(crate) fn take_turn(&mut self, waker: &Waker) -> bool {
        if self.front.is_none() && self.pace.rate().is_some() {
            self.approach_front(waker);
        }
        self.pace.take_turn(self.front.is_none(), waker)
    }

    /// Whether any number of bodies could start now.
    pub(crate) fn is_unlimited(&self) -> bool {
        let Link { monitor, scope, .. } = &self.pace.link;
        self.pace.rate().is_none() && monitor.end_of_pause(*scope, rt::now()).is_none()
    }

    /// Leaves every queue.
    pub(crate) fn withdraw(&mut self) {
        (self.place_for_front, self.front) = (None, None);
        self.pace.withdraw();
    }

    fn approach_front(&mut self, waker: &Waker) {
        let max_wait = self.pace.link.monitor.owner.settings.max_wait();
        let since = *self.since.get_or_insert_with(rt::now);
        self.end_of_wait = Timer::start(since + max_wait, waker);
        if self.end_of_wait.is_none() {
            let new_place = || self.pace.place_at(GateFor::Front);
            let place = self.place_for_front.get_or_insert_with(new_place);
            self.front = place.try_enter(1, 1, max_wait * FRONT_LEASE, Some(waker));
        }
        if self.front.is_some() {
            // It has given way in its old place.
            self.pace.place.take();
        }
    }
}
