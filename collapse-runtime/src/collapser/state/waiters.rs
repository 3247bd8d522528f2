//! The callers of a batch, in order of arrival.

use std::mem;
use std::task::Waker;

use super::{Effect, Effects};

pub(in crate::collapser) type WaiterId = u32;

enum Waiter {
    Asleep(Waker),
    /// A wake is on its way, or was delivered and the caller has not been polled since.
    Woken,
    Gone,
}

pub(super) struct Waiters {
    /// The last entry is never `Gone`, so the youngest caller is found at once.
    list: Vec<Waiter>,
    len: usize,
}

impl Waiters {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self {
            list: Vec::with_capacity(capacity),
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn youngest(&self) -> WaiterId {
        (self.list.len() - 1) as WaiterId
    }

    pub(super) fn is_woken(&self, id: WaiterId) -> bool {
        matches!(self.list[id as usize], Waiter::Woken)
    }

    pub(super) fn add(&mut self, waker: Waker) -> WaiterId {
        self.list.push(Waiter::Asleep(waker));
        self.len += 1;
        self.youngest()
    }

    pub(super) fn remove(&mut self, id: WaiterId, effects: &mut Effects) {
        effects.extend(self.replace(id, Waiter::Gone).map(Effect::Discard));
        self.len -= 1;
        while matches!(self.list.last(), Some(Waiter::Gone)) {
            self.list.pop();
        }
    }

    pub(super) fn sleep(&mut self, id: WaiterId, waker: &Waker, effects: &mut Effects) {
        if !matches!(&self.list[id as usize], Waiter::Asleep(old) if old.will_wake(waker)) {
            let old = self.replace(id, Waiter::Asleep(waker.clone()));
            effects.extend(old.map(Effect::Discard));
        }
    }

    /// Notes that the caller arranges its own wake.
    pub(super) fn will_wake_itself(&mut self, id: WaiterId, effects: &mut Effects) {
        effects.extend(self.replace(id, Waiter::Woken).map(Effect::Discard));
    }

    pub(super) fn wake(&mut self, id: WaiterId, effects: &mut Effects) {
        effects.extend(self.replace(id, Waiter::Woken).map(Effect::Wake));
    }

    /// Youngest first: the first to be polled runs the batch, and the oldest gives up soonest.
    pub(super) fn wake_all(&mut self, effects: &mut Effects) {
        for id in (0..=self.youngest()).rev() {
            if matches!(self.list[id as usize], Waiter::Asleep(_)) {
                self.wake(id, effects);
            }
        }
    }

    pub(super) fn into_wakers(self) -> impl Iterator<Item = Waker> {
        self.list.into_iter().filter_map(Waiter::into_waker)
    }

    fn replace(&mut self, id: WaiterId, waiter: Waiter) -> Option<Waker> {
        mem::replace(&mut self.list[id as usize], waiter).into_waker()
    }
}

impl Waiter {
    fn into_waker(self) -> Option<Waker> {
        match self {
            Self::Asleep(waker) => Some(waker),
            Self::Woken | Self::Gone => None,
        }
    }
}
