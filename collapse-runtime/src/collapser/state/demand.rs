//! Which keys of a batch are still wanted.

use crate::collapser::Slot;

pub(super) struct Demand {
    /// Waiting callers, by slot.
    callers: Vec<u32>,
    /// The slots with at least one caller.
    keys: usize,
}

impl Demand {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self {
            callers: Vec::with_capacity(capacity),
            keys: 0,
        }
    }

    pub(super) fn keys(&self) -> usize {
        self.keys
    }

    pub(super) fn wants(&self, slot: Slot) -> bool {
        self.callers[slot as usize] > 0
    }

    /// Whether another caller already wanted the key. Slots are handed out in order.
    pub(super) fn add(&mut self, slot: Slot) -> bool {
        if slot as usize == self.callers.len() {
            self.callers.push(0);
        }
        let merged = self.wants(slot);
        self.callers[slot as usize] += 1;
        self.keys += usize::from(!merged);
        merged
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        self.callers[slot as usize] -= 1;
        self.keys -= usize::from(!self.wants(slot));
    }

    /// The slots to send, or `None` for all of them.
    pub(super) fn subset(&self) -> Option<Box<[Slot]>> {
        let slots = 0..self.callers.len() as Slot;
        (self.keys < slots.len()).then(|| slots.filter(|slot| self.wants(*slot)).collect())
    }

    pub(super) fn take(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.callers)
    }
}
