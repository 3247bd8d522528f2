//! What a partition's lock guards: the machine, and the things that its numbers stand for.
//!
//! The ledger applies the machine's effects to its own tables. Whatever would wake a task, start a
//! timer or drop something of the user's is left as a [`Chore`], for after unlocking.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use smallvec::SmallVec;

use super::batch::{Batch, End, Outcome, Sealed};
use super::buffer::Leftovers;
use super::keys::{KeyHash, KeySet, NewKey};
use super::listed_keys::ListedKeys;
use super::machine::{
    BatchId, CallerId, Effect, Effects, Ending, KeyIndex, Machine, Moves, Suspicion, Trouble,
    WakeOrder,
};
use super::shared_run::SharedRuns;
use crate::limit::Slot;
use crate::rt::{Alarm, Task};

pub(super) struct Ledger<P> {
    /// The keys of the machine's open batch.
    open_keys: Option<KeySet>,
    pub(super) machine: Machine,
    pub(super) listed_keys: ListedKeys,
    /// The open batch while its buffer is open, and the id of the first call in that.
    pub(super) buffering: Option<(BatchId, CallerId)>,
    /// The size of the batch that was sealed last, until the next opens. Under load, that is before
    /// the sealed one has started and has given its function a size hint.
    pub(super) last_size: usize,
    /// By the machine's ids.
    entries: SmallVec<[Option<Entry<P>>; 1]>,
    /// The last batch has ended, and the partition is leaving the map. It takes no more callers.
    pub(super) is_retired: bool,
}

/// What one batch holds until it ends.
pub(super) struct Entry<P> {
    pub(super) batch: Arc<Batch<P>>,
    /// By caller. `None` if a wake is on its way, or the caller has left.
    pub(super) wakers: Vec<Option<Waker>>,
    pub(super) alarm: Alarm,
    pub(super) slot: Option<Slot>,
    pub(super) task: Option<Task>,
}

pub(super) enum Chore<P> {
    Wake(Waker),
    FreeSlot(Arc<Batch<P>>, Option<Slot>),
    Cancel(Task),
    /// Take the partition out of the map.
    Retire,
    StartTimer(Arc<Batch<P>>, Instant),
    CheckStall(Arc<Batch<P>>, Suspicion),
}

/// What an event leads to. The machine's effects are applied under the lock, and the rest after it.
pub(super) struct Agenda<P> {
    pub(super) effects: Effects,
    /// That of the batch that has ended, with things to free and callers to wake.
    pub(super) ended: Option<Entry<P>>,
    pub(super) chores: SmallVec<[Chore<P>; 1]>,
    /// To count and log. That calls the application's subscriber and recorder, so it comes last.
    pub(super) troubles: Vec<(Arc<Batch<P>>, Trouble)>,
    /// What is left in the buffer that the event merged. It goes with the agenda, after all else.
    leftovers: Leftovers,
}

impl<P> Agenda<P> {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            effects: Effects::default(),
            ended: None,
            chores: SmallVec::new(),
            troubles: Vec::new(),
            leftovers: Leftovers::new(),
        }
    }
}

impl<P> Ledger<P> {
    #[inline]
    pub(super) fn new(machine: Machine) -> Self {
        Self {
            machine,
            open_keys: None,
            listed_keys: ListedKeys::default(),
            buffering: None,
            last_size: 0,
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

    pub(super) fn waiting(&mut self) -> usize {
        let buffered = self
            .buffering
            .map(|(id, first)| self.entry(id).batch.buffer.next_id() - first);
        self.machine.waiting() + buffered.unwrap_or(0) as usize
    }

    /// Lets the calls in the batch's buffer join it. This must come before any event about it.
    pub(super) fn merge_buffer(&mut self, id: BatchId, agenda: &mut Agenda<P>) {
        let Some((_, first)) = self.buffering.take_if(|(open, _)| *open == id) else {
            return;
        };
        let keys = self.open_keys.as_mut().expect("a batch is open");
        let entry = self.entries[id].as_mut().expect("the batch has not ended");
        let (batch, mut join) = (Arc::clone(&entry.batch), self.machine.join_routinely(id));
        batch
            .buffer
            .merge(first, &mut agenda.leftovers, &mut |hash, key, waker| {
                // This is another caller's task, or a timer, so a panic in `Eq` must not unwind it.
                let caller = join(keys.find_or_insert(hash, key));
                entry.set_waker(caller, waker);
            });
    }

    /// Enters the batch that the machine has just opened.
    pub(super) fn open(&mut self, batch: Arc<Batch<P>>, key: &dyn NewKey, capacity: usize) {
        self.open_keys = Some(KeySet::for_keys_like(key, capacity));
        self.enter(batch, Vec::with_capacity(capacity));
    }

    /// Gives back the caller's old waker.
    #[inline(always)]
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
    pub(super) fn apply(&mut self, agenda: &mut Agenda<P>, reply: &mut Option<Outcome>) {
        if !agenda.effects.list.is_empty() {
            self.apply_each(agenda, reply);
        }
    }

    fn apply_each(&mut self, agenda: &mut Agenda<P>, reply: &mut Option<Outcome>) {
        let Agenda {
            effects,
            chores,
            troubles,
            ..
        } = agenda;
        for &effect in &effects.list {
            match effect {
                Effect::Wake(id, caller) => {
                    chores.extend(self.set_waker(id, caller, None).map(Chore::Wake))
                }
                Effect::WakeAll(id, order) => self
                    .entry(id)
                    .wake_all(order, |waker| chores.push(Chore::Wake(waker))),
                Effect::Seal(id) => {
                    debug_assert!(self.buffering.is_none(), "the buffer is merged first");
                    let keys = self.open_keys.take().expect("a batch is open");
                    self.last_size = keys.len();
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
                    troubles.push((Arc::clone(&self.entry(id).batch), trouble));
                }
                Effect::End(id) => {
                    let (ending, callers) = effects.ending.take().expect("an event ends one batch");
                    self.entry(id).batch.last_callers.get_or_init(|| callers);
                    self.end(id, ending, reply);
                    agenda.ended = self.entries[id].take();
                }
            }
        }
        effects.list.clear();
    }

    fn end(&mut self, id: BatchId, ending: Ending, reply: &mut Option<Outcome>) {
        self.unlist(id);
        let end = match ending {
            Ending::Replied => match reply.take() {
                Some(Outcome::Answered(answers)) => End::Answered(answers),
                Some(Outcome::Rejected(error) | Outcome::BadKey(error)) => End::Rejected(error),
                _ => unreachable!("a failure is no reply"),
            },
            Ending::Refused(tries) => match reply.take() {
                Some(Outcome::Refused(_, error)) => End::Refused(tries, error),
                _ => unreachable!("only the service refuses a batch"),
            },
            Ending::Unwanted | Ending::Stranded => End::Unanswered,
            Ending::Split(halves, moves) => self.split(id, halves, moves),
        };
        self.entry(id).batch.end.get_or_init(|| end);
    }

    /// The callers are not woken: each finds its way to its half when it is next polled or dropped.
    fn split(&mut self, whole: BatchId, ids: [BatchId; 2], moves: Moves) -> End<P> {
        let whole = self.entry(whole);
        let (wakers, whole) = (mem::take(&mut whole.wakers), Arc::clone(&whole.batch));
        let halves = ids.map(|id| {
            let half = whole.half(id);
            self.enter(Arc::clone(&half), Vec::new());
            half
        });
        for (waker, &(half, caller)) in wakers.into_iter().zip(&moves) {
            if waker.is_some() {
                self.set_waker(ids[usize::from(half)], caller, waker);
            }
        }
        End::Split(halves, moves)
    }

    fn enter(&mut self, batch: Arc<Batch<P>>, wakers: Vec<Option<Waker>>) {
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

    #[inline]
    fn unlist(&mut self, id: BatchId) {
        if let (false, Some(entry)) = (self.listed_keys.is_empty(), &self.entries[id]) {
            self.listed_keys.unlist(id, &entry.batch.sealed().keys);
        }
    }
}

impl<P> Entry<P> {
    /// Gives back the caller's old waker.
    #[inline]
    pub(super) fn set_waker(&mut self, caller: CallerId, waker: Option<Waker>) -> Option<Waker> {
        while caller as usize >= self.wakers.len() {
            self.wakers.push(None);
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
