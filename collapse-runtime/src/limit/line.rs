//! Who holds a gate's slots, and who waits for one.
//!
//! A semaphore would not do. It hands a slot to a waiter that may never be polled again, and a
//! holder that hangs keeps it for ever. Here both the offer and the slot lapse.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::{Duration, Instant};

/// How long a free slot waits for the woken caller before the next in line is woken too.
const OFFER: Duration = Duration::from_millis(1);

/// Seniority: lower turns go first, however often they have been refused.
pub(super) type Turn = u64;

/// A slot in use: when it was taken, and a number that tells it from others taken then.
pub(super) type Holder = (Instant, u64);

#[derive(Default)]
pub(super) struct Line {
    pub(super) limit: usize,
    /// Whether the newest go first for a while after a holder is stuck or has given up. Those next to it
    /// in the line may well do the same.
    pub(super) may_reverse: bool,
    reversed_until: Option<Instant>,
    /// Its slots are left to lapse, with no holder to keep the gate alive. So the gate's timer must.
    pub(super) is_for_turns: bool,
    /// How long a slot may be held. A new value counts for the slots in use too.
    pub(super) lease: Duration,
    numbers_given: u64,
    holders: BTreeSet<Holder>,
    /// Turns that were woken for a free slot. One whose offer lapses asks again when it is polled.
    offers: BTreeSet<Turn>,
    offers_lapse: Option<Instant>,
    /// Not empty only while holders and offers fill the limit.
    queue: BTreeMap<Turn, Waker>,
}

impl Line {
    pub(super) fn next_number(&mut self) -> u64 {
        self.numbers_given += 1;
        self.numbers_given
    }

    pub(super) fn in_use(&self) -> usize {
        self.holders.len()
    }

    /// Whether `slots` are free for `turn`, after those of its seniors. Juniors do not count, so a
    /// caller that comes late for its offer takes one of theirs.
    pub(super) fn has_room(&self, turn: Turn, slots: usize) -> bool {
        let free = self.limit.saturating_sub(self.holders.len());
        let Some(spare) = free.checked_sub(slots) else {
            return false;
        };
        let queued_seniors = self.queue.range(..turn).map(|(turn, _)| turn);
        let mut seniors = self.offers.range(..turn).chain(queued_seniors);
        let is_uncontested = self.offers.len() + self.queue.len() <= spare;
        is_uncontested
            || (slots == 1 && self.offers.contains(&turn))
            || seniors.nth(spare).is_none()
    }

    pub(super) fn enqueue(&mut self, turn: Turn, waker: Waker) {
        self.queue.insert(turn, waker);
    }

    /// Gives back the waker, to drop outside the lock.
    pub(super) fn withdraw(&mut self, turn: Turn) -> Option<Waker> {
        self.offers.remove(&turn);
        self.queue.remove(&turn)
    }

    pub(super) fn hold(&mut self, now: Instant) -> Holder {
        let holder = (now, self.next_number());
        self.holders.insert(holder);
        holder
    }

    pub(super) fn release(&mut self, holder: &Holder) {
        self.holders.remove(holder);
    }

    pub(super) fn expire(&mut self, now: Instant) {
        while self.first_holder_lapses().is_some_and(|lapse| lapse <= now) {
            self.holders.pop_first();
            self.reverse(now);
        }
        if self.offers_lapse.is_some_and(|lapse| lapse <= now) {
            self.offers.clear();
        }
    }

    pub(super) fn reverse(&mut self, now: Instant) {
        self.reversed_until = self.may_reverse.then(|| now + self.lease);
    }

    /// The callers to wake, one for each free slot.
    pub(super) fn make_offers(&mut self, now: Instant) -> Vec<Waker> {
        if self.offers.is_empty() {
            self.offers_lapse = None;
        }
        let mut offered = Vec::new();
        while self.holders.len() + self.offers.len() < self.limit {
            let next = match self.reversed_until.is_some_and(|until| now < until) {
                true => self.queue.pop_last(),
                false => self.queue.pop_first(),
            };
            let Some((turn, waker)) = next else {
                break;
            };
            self.offers.insert(turn);
            self.offers_lapse.get_or_insert(now + OFFER);
            offered.push(waker);
        }
        offered
    }

    /// All who queue, seniors first. They keep their places.
    pub(super) fn queued(&self) -> Vec<Waker> {
        self.queue.values().cloned().collect()
    }

    /// When a slot may come free though nobody gives one back.
    pub(super) fn next_lapse(&self) -> Option<Instant> {
        let first = self
            .first_holder_lapses()
            .into_iter()
            .chain(self.offers_lapse)
            .min();
        first.filter(|_| self.is_for_turns || !self.queue.is_empty())
    }

    fn first_holder_lapses(&self) -> Option<Instant> {
        self.holders.first().map(|(taken, _)| *taken + self.lease)
    }
}
