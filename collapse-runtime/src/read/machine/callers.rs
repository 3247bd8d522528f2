//! A batch's callers, in order of arrival, and the keys that they still want.

/// A caller's position in its batch.
pub(crate) type CallerId = u32;
/// A key's position in its batch, and so the position of its answer.
pub(crate) type KeyIndex = u32;

/// For each caller of a batch that was cut in two: which half it went to, and its id there.
pub(crate) type Moves = Vec<(u8, CallerId)>;

/// The key that a caller waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Want {
    pub(crate) key: KeyIndex,
    /// Another caller wants it too.
    pub(crate) has_company: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Waiting,
    /// It may run the body, and queues for a slot. So it would rather have the batch's answer.
    Queued,
    Gone,
}

#[derive(Clone, Copy)]
struct Caller {
    key: KeyIndex,
    /// Comparing its own key with that one panicked. So it waits like the others, and shares nothing.
    is_key_in_doubt: bool,
    standing: Standing,
    /// The last occasion for which it yielded. See [`Callers::gives_way`].
    gave_way: u16,
}

pub(crate) struct Callers {
    /// The last entry is never `Gone`, so the youngest caller is found at once.
    list: Vec<Caller>,
    len: usize,
    queued: usize,
    occasion: u16,
    pub(super) demand: Demand,
}

impl Callers {
    #[inline]
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self {
            list: Vec::with_capacity(capacity),
            len: 0,
            queued: 0,
            occasion: 0,
            demand: Demand::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn queued(&self) -> usize {
        self.queued
    }

    pub(super) fn queued_besides(&self, id: CallerId) -> usize {
        self.queued - usize::from(self.list[id as usize].standing == Standing::Queued)
    }

    pub(super) fn youngest(&self) -> CallerId {
        (self.list.len() - 1) as CallerId
    }

    /// `None` if its key is in doubt.
    #[inline]
    pub(crate) fn want(&self, id: CallerId) -> Option<Want> {
        let Caller {
            key,
            is_key_in_doubt,
            ..
        } = self.list[id as usize];
        let has_company = self.demand.callers(key) > 1;
        (!is_key_in_doubt).then_some(Want { key, has_company })
    }

    pub(super) fn doubt_key(&mut self, id: CallerId) {
        self.list[id as usize].is_key_in_doubt = true;
    }

    /// Whether another caller already wanted the key.
    #[inline]
    pub(super) fn add(&mut self, key: KeyIndex) -> bool {
        self.list.push(Caller {
            key,
            is_key_in_doubt: false,
            standing: Standing::Waiting,
            gave_way: 0,
        });
        self.len += 1;
        self.demand.add(key)
    }

    pub(super) fn remove(&mut self, id: CallerId) {
        self.set_standing(id, Standing::Gone);
        self.demand.remove(self.list[id as usize].key);
        self.len -= 1;
        while self
            .list
            .last()
            .is_some_and(|it| it.standing == Standing::Gone)
        {
            self.list.pop();
        }
    }

    pub(super) fn set_queued(&mut self, id: CallerId, is_queued: bool) {
        self.set_standing(
            id,
            if is_queued {
                Standing::Queued
            } else {
                Standing::Waiting
            },
        );
    }

    /// Something has happened for which each caller yields once before it acts.
    pub(super) fn new_occasion(&mut self) {
        self.occasion = self.occasion.checked_add(1).unwrap_or(1);
    }

    /// Whether the caller must yield now. Executors and combinators poll what is ready in order, so
    /// by its next turn, all who were woken before this one have had theirs.
    pub(super) fn gives_way(&mut self, id: CallerId) -> bool {
        let gave_way = &mut self.list[id as usize].gave_way;
        std::mem::replace(gave_way, self.occasion) != self.occasion
    }

    /// The callers of the keys before `cut`, those of the rest, and where each caller went.
    pub(super) fn split(&self, cut: KeyIndex) -> ([Self; 2], Moves) {
        let mut halves = [(); 2].map(|()| Self {
            demand: Demand::nobody_for(self.demand.keys),
            ..Self::with_capacity(self.len / 2)
        });
        let move_over = |caller: &Caller| {
            if caller.standing == Standing::Gone {
                return (0, 0);
            }
            let which = u8::from(caller.key >= cut);
            let half = &mut halves[usize::from(which)];
            half.add(caller.key);
            half.set_standing(half.youngest(), caller.standing);
            if caller.is_key_in_doubt {
                half.doubt_key(half.youngest());
            }
            (which, half.youngest())
        };
        let moves = self.list.iter().map(move_over).collect();
        (halves, moves)
    }

    fn set_standing(&mut self, id: CallerId, standing: Standing) {
        let old = std::mem::replace(&mut self.list[id as usize].standing, standing);
        self.queued += usize::from(standing == Standing::Queued);
        self.queued -= usize::from(old == Standing::Queued);
    }
}

/// How many callers want each key.
#[derive(Default)]
pub(super) struct Demand {
    /// By key. Keys beyond its end have one caller each, so a new key writes nothing here.
    callers: Vec<u32>,
    keys: KeyIndex,
    unwanted: KeyIndex,
}

impl Demand {
    fn nobody_for(keys: KeyIndex) -> Self {
        Self {
            callers: vec![0; keys as usize],
            keys,
            unwanted: keys,
        }
    }

    pub(super) fn callers(&self, key: KeyIndex) -> u32 {
        self.callers.get(key as usize).copied().unwrap_or(1)
    }

    pub(super) fn wanted_keys(&self) -> usize {
        (self.keys - self.unwanted) as usize
    }

    pub(super) fn wanted(&self) -> impl Iterator<Item = KeyIndex> {
        (0..self.keys).filter(|key| self.callers(*key) > 0)
    }

    /// The keys to send, or `None` for all of them.
    pub(super) fn subset(&self) -> Option<Box<[KeyIndex]>> {
        (self.unwanted > 0).then(|| self.wanted().collect())
    }

    /// New keys are numbered in order.
    #[inline]
    fn add(&mut self, key: KeyIndex) -> bool {
        if key == self.keys {
            self.keys += 1;
            return false;
        }
        let was_wanted = self.callers(key) > 0;
        *self.callers_mut(key) += 1;
        self.unwanted -= KeyIndex::from(!was_wanted);
        was_wanted
    }

    fn remove(&mut self, key: KeyIndex) {
        *self.callers_mut(key) -= 1;
        self.unwanted += KeyIndex::from(self.callers(key) == 0);
    }

    fn callers_mut(&mut self, key: KeyIndex) -> &mut u32 {
        if key as usize >= self.callers.len() {
            self.callers.resize(self.keys as usize, 1);
        }
        &mut self.callers[key as usize]
    }
}
