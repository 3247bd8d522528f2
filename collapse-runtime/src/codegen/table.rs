//! Answers, as callers read them.

use std::sync::Arc;

use crate::collapser::{Cause, Erased, Slot};

/// What a key gets.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    /// The value at this position.
    At(u32),
    /// The function's own `None`.
    Nothing,
    FallBack(Cause),
}

/// The part of a [`Table`] that does not depend on the value type.
pub(super) struct Index {
    /// `None` where the batch gave no row.
    pub(super) slots: Box<[Option<Answer>]>,
    pub(super) when_absent: Answer,
}

impl Index {
    fn for_every_slot(answer: Answer) -> Self {
        Self {
            slots: Box::default(),
            when_absent: answer,
        }
    }

    #[inline]
    pub(super) fn get(&self, slot: Slot) -> Answer {
        match self.slots.get(slot as usize) {
            Some(Some(answer)) => *answer,
            _ => self.when_absent,
        }
    }
}

pub(super) struct Table<V> {
    pub(super) index: Index,
    pub(super) values: Vec<V>,
}

/// One answer, which a shared run of the body or the request cache may want to keep.
pub(super) trait Keep {
    /// A [`Table`] that gives it for every slot.
    fn to_table(&self) -> Box<Erased>;
}

impl<V: Clone + Send + Sync + 'static> Keep for Option<&V> {
    fn to_table(&self) -> Box<Erased> {
        let mut table = Table {
            index: Index::for_every_slot(Answer::Nothing),
            values: Vec::with_capacity(1),
        };
        if let Some(value) = *self {
            table.index.when_absent = Answer::At(0);
            table.values.push(value.clone());
        }
        Box::new(table)
    }
}

#[inline]
pub(super) fn copier(answer: &dyn Keep) -> impl Fn() -> Arc<Erased> {
    || Arc::from(answer.to_table())
}
