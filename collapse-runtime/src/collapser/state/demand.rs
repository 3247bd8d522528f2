//! Which keys of a batch are still wanted.

use crate::collapser::Slot;

#[derive(Default)]
pub(in crate::collapser) struct Demand {
    /// Waiting callers, by slot. Slots beyond its end have one each, so a new key writes nothing here.
    callers: Vec<u32>,
    slots: Slot,
    /// The slots with no caller.
    unwanted: Slot,
}

impl Demand {
    pub(in crate::collapser) fn callers(&self, slot: Slot) -> u32 {
        self.callers.get(slot as usize).copied().unwrap_or(1)
    }

    pub(in crate::collapser) fn all_callers(&self) -> u64 {
        (0..self.slots)
            .map(|slot| u64::from(self.callers(slot)))
            .sum()
    }

    /// The slots with at least one caller.
    pub(super) fn keys(&self) -> usize {
        (self.slots - self.unwanted) as usize
    }

    pub(super) fn wants(&self, slot: Slot) -> bool {
        self.callers(slot) > 0
    }

    /// Whether another caller already wanted the key. Slots are handed out in order.
    #[inline]
    pub(super) fn add(&mut self, slot: Slot) -> bool {
        if slot == self.slots {
            self.slots += 1;
            return false;
        }
        let merged = self.wants(slot);
        *self.callers_mut(slot) += 1;
        self.unwanted -= Slot::from(!merged);
        merged
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        *self.callers_mut(slot) -= 1;
        self.unwanted += Slot::from(!self.wants(slot));
    }

    /// The slots to send, or `None` for all of them.
    pub(super) fn subset(&self) -> Option<Box<[Slot]>> {
        (self.unwanted > 0).then(|| (0..self.slots).filter(|slot| self.wants(*slot)).collect())
    }

    fn callers_mut(&mut self, slot: Slot) -> &mut u32 {
        if slot as usize >= self.callers.len() {
            self.callers.resize(self.slots as usize, 1);
        }
        &mut self.callers[slot as usize]
    }
}
