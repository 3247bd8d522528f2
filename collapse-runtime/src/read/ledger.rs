//! What a partition's lock guards: the machine, and the things that its numbers stand for.
//!
//! The ledger applies the machine's effects to its own tables. Whatever would wake a task, start a
//! timer or drop something of the user's is left as a [`Chore`], for after unlocking.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::batch::{Batch, End, Outcome, Sealed};
use super::keys::{KeyHash, KeySet, NewKey};
use super::listed_keys::ListedKeys;
use super::machine::{
    BatchId, CallerId, Effect, Effects, Ended, Ending, KeyIndex, Machine, Moves, Suspicion, Tally,
    Trouble, WakeOrder,
};
use super::shared_run::SharedRuns;
use crate::limit::{Lesson, Slot};
use crate::rt::{Alarm, Task};

pub(super) struct Ledger<P> {
    /// The keys of the machine's open batch.
    open_keys: Option<KeySet>,
    pub(super) machine: Machine,
    listed_keys: ListedKeys,
    /// By the machine's ids.
    entries: SmallVec<[Option<Entry<P>>; 1]>,
    /// The last batch has ended, and the partition is leaving the map. It takes no more callers.
    pub(super) is_retired: bool,
}

type Wakers = SmallVec<[Option<Waker>; 1]>;

/// What one batch holds until it ends.
pub(super) struct Entry<P> {
    pub(super) batch: Arc<Batch<P>>,
    /// By caller. `None` if a wake is on its way, or the caller has left.
    pub(super) wakers: Wakers,
    pub(super) alarm: Alarm,
    pub(super) slot: Option<Slot>,
    pub(super) task: Option<Task>,
}

pub(super) enum Chore<P> {
    Wake(Waker),
    Discard(Waker),
    FreeSlot(Arc<Batch<P>>, Option<Slot>),
    Cancel(Task),
    StartTimer(Arc<Batch<P>>, Instant),
    CheckStall(Arc<Batch<P>>, Suspicion),
}

/// These call the application's subscriber or recorder, so they come after every [`Chore`].
pub(super) enum News<P> {
    Trouble(Arc<Batch<P>>, Trouble),
    /// With what batches have been taking.
    Lesson(Lesson, Option<Duration>),
}

/// What is left of a batch that has ended: things to free, callers to wake and counts to report.
pub(super) struct Remains<P> {
    pub(super) entry: Entry<P>,
    pub(super) tally: Tally,
    pub(super) backlog_change: isize,
    /// It was the last, so the partition must be taken out of the map.
    pub(super) retires: bool,
}

/// What an event leaves for after unlocking.
pub(super) struct Agenda<P> {
    pub(super) remains: Option<Remains<P>>,
    pub(super) chores: SmallVec<[Chore<P>; 2]>,
    pub(super) news: Vec<News<P>>,
}

impl<P> Agenda<P> {
    #[inline]
    pub(super) fn new() -> Self {
        Self { remains: None, chores: SmallVec::new(), news: Vec::new() }
    }
}

impl<P> Ledger<P> {
    pub(super) fn new(machine: Machine) -> Self {
        Self {
            machine,
            open_keys: None,
            listed_keys: ListedKeys::default(),
            entries: SmallVec::new(),
            is_retired: false,
        }
    }

    #[inline]
    pub(super) fn entry(&mut self, id: BatchId) -> &mut Entry<P> {
        self.entries[id].as_mut().expect("the batch has not ended")
    }

    /// Runs the user's `Eq`, which may panic, so it is called before anything is changed.
    #[inline]
    pub(super) fn find_listed(
        &self,
        hash: KeyHash,
        key: &dyn NewKey,
    ) -> Option<(BatchId, KeyIndex)> {
        self.listed_keys.find(hash, |id, index| {
            let is_equal = |entry: &Entry<P>| key.equals(entry.batch.sealed().keys.list(), index);
            self.machine.is_wanted(id, index) && self.entries[id].as_ref().is_some_and(is_equal)
        })
    }

    /// Runs the user's `Eq` too.
    #[inline]
    pub(super) fn find_open(&self, hash: KeyHash, key: &dyn NewKey) -> Option<KeyIndex> {
        let keys = self.open_keys.as_ref()?;
        keys.find(hash, |index| key.equals(keys.list(), index))
    }

    #[inline]
    pub(super) fn add_key(&mut self, hash: KeyHash, key: &mut dyn NewKey) -> KeyIndex {
        let keys = self.open_keys.as_mut().expect("a batch is open");
        keys.insert(hash, key)
    }

    /// Enters the batch that the machine has just opened.
    pub(super) fn open(&mut self, batch: Arc<Batch<P>>, key: &dyn NewKey, capacity: usize) {
        self.open_keys = Some(KeySet::for_keys_like(key, capacity));
        self.enter(batch, Wakers::with_capacity(capacity));
    }

    /// Gives back the caller's old waker.
    #[inline]
    pub(super) fn set_waker(
        &mut self,
        id: BatchId,
        caller: CallerId,
        waker: Option<Waker>,
    ) -> Option<Waker> {
        self.entry(id).set_waker(caller, waker)
    }

    /// `reply` is taken if one of the effects ends its batch with it.
    #[inline]
    pub(super) fn apply(
        &mut self,
        effects: &mut Effects,
        reply: &mut Option<Outcome>,
        agenda: &mut Agenda<P>,
    ) {
        if !effects.list.is_empty() {
            self.apply_each(effects, reply, agenda);
        }
    }

    fn apply_each(
        &mut self,
        effects: &mut Effects,
        reply: &mut Option<Outcome>,
        agenda: &mut Agenda<P>,
    ) {
        for &effect in &effects.list {
            let chores = &mut agenda.chores;
            match effect {
                Effect::Wake(id, caller) => {
                    chores.extend(self.set_waker(id, caller, None).map(Chore::Wake))
                }
                Effect::WakeAll(id, order) => self
                    .entry(id)
                    .wake_all(order, |waker| chores.push(Chore::Wake(waker))),
                Effect::Seal(id) => {
                    let keys = self.open_keys.take().expect("a batch is open");
                    let runs = SharedRuns::default();
                    self.entry(id)
                        .batch
                        .sealed
                        .get_or_init(|| Arc::new(Sealed { keys, runs }));
                }
                Effect::List(id) => {
                    let sealed = Arc::clone(self.entry(id).batch.sealed());
                    self.listed_keys.list(id, &sealed.keys);
                }
                Effect::Unlist(id) => self.unlist(id),
                Effect::FreeSlot(id) => {
                    let entry = self.entry(id);
                    chores.push(Chore::FreeSlot(Arc::clone(&entry.batch), entry.slot.take()));
                }
                Effect::Cancel(id) => chores.extend(self.entry(id).task.take().map(Chore::Cancel)),
                Effect::SetAlarm(id, at) => {
                    let entry = self.entry(id);
                    if entry.alarm.advance_to(at) {
                        chores.push(Chore::StartTimer(Arc::clone(&entry.batch), at));
                    }
                }
                Effect::CheckStall(id, suspicion) => {
                    chores.push(Chore::CheckStall(
                        Arc::clone(&self.entry(id).batch),
                        suspicion,
                    ));
                }
                Effect::Report(id, trouble) => {
                    agenda
                        .news
                        .push(News::Trouble(Arc::clone(&self.entry(id).batch), trouble));
                }
                Effect::Learn(lesson) => agenda
                    .news
                    .push(News::Lesson(lesson, self.machine.batch_time())),
                Effect::End(id) => {
                    let ended = effects.ended.take().expect("an event ends one batch");
                    agenda.remains = Some(self.end(id, ended, reply));
                }
            }
        }
        effects.list.clear();
    }

    fn end(
        &mut self,
        id: BatchId,
        ended: Ended,
        reply: &mut Option<Outcome>,
    ) -> Remains<P> {
        self.unlist(id);
        let mut entry = self.entries[id].take().expect("a batch ends once");
        let end = match ended.ending {
            Ending::Replied(demand) => match reply.take() {
                Some(Outcome::Answered(answers)) => End::Answered(answers, demand),
                Some(Outcome::Rejected(error)) => End::Rejected(error),
                Some(Outcome::Failed(_)) | None => unreachable!("a failure is no reply"),
            },
            Ending::Unwanted | Ending::Stranded => End::Unanswered,
            Ending::Split(halves, moves) => self.split(&mut entry, halves, moves),
        };
        entry.batch.end.get_or_init(|| end);
        self.is_retired = self.machine.is_empty();
        Remains {
            entry,
            tally: ended.tally,
            backlog_change: ended.backlog_change,
            retires: self.is_retired,
        }
    }

    /// The callers are not woken: each finds its way to its half when it is next polled or dropped.
    fn split(&mut self, whole: &mut Entry<P>, ids: [BatchId; 2], moves: Moves) -> End<P> {
        let halves = ids.map(|id| {
            let half = Batch::new(Arc::clone(&whole.batch.partition), id);
            half.sealed.get_or_init(|| Arc::clone(whole.batch.sealed()));
            self.enter(Arc::clone(&half), Wakers::new());
            half
        });
        for (waker, &(half, caller)) in whole.wakers.iter_mut().zip(&moves) {
            if waker.is_some() {
                self.set_waker(ids[usize::from(half)], caller, waker.take());
            }
        }
        End::Split(halves, moves)
    }

    fn enter(&mut self, batch: Arc<Batch<P>>, wakers: Wakers) {
        let id = batch.id;
        while id >= self.entries.len() {
            self.entries.push(None);
        }
        self.entries[id] = Some(Entry {
            batch,
            wakers,
            alarm: Alarm::default(),
            slot: None,
            task: None,
        });
    }

    fn unlist(&mut self, id: BatchId) {
        if let Some(entry) = &self.entries[id] {
            self.listed_keys.unlist(id, &entry.batch.sealed().keys);
        }
    }
}

impl<P> Entry<P> {
    /// Gives back the caller's old waker.
    #[inline]
    pub(super) fn set_waker(&mut self, caller: CallerId, waker: Option<Waker>) -> Option<Waker> {
        if caller as usize == self.wakers.len() {
            self.wakers.push(waker);
            return None;
        }
        if caller as usize > self.wakers.len() {
            self.wakers.resize(caller as usize + 1, None);
        }
        mem::replace(&mut self.wakers[caller as usize], waker)
    }

    fn wake_all(&mut self, order: WakeOrder, mut wake: impl FnMut(Waker)) {
        match order {
            WakeOrder::OldestAfter(first) => {
                let first = first.and_then(|first| self.set_waker(first, None));
                let rest = self.wakers.iter_mut().filter_map(Option::take);
                first.into_iter().chain(rest).for_each(&mut wake);
            }
            WakeOrder::YoungestFirst => self
                .wakers
                .iter_mut()
                .rev()
                .filter_map(Option::take)
                .for_each(wake),
        }
    }
}
