//! Answers, as callers read them.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::erased::Erased;
use crate::observe::Cause;
use crate::read::KeyIndex;

/// What a key gets.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    /// The value at this position.
    At(u32),
    /// The function's own `None`.
    Nothing,
    /// The key's own error, at this position.
    Error(u32),
    /// The error that `on_missing` builds.
    MissingError,
    FallBack(Cause),
    /// The key is in the batch, but was left out of this call of the batch function.
    NotSent,
}

impl Answer {
    /// Only the body can say what the key has.
    pub(super) const MISSING: Self = Self::FallBack(Cause::Missing);
}

pub(super) type AnswersByKey = SmallVec<[Option<Answer>; 2]>;

/// The part of a [`Table`] that does not depend on the value type.
pub(super) struct Directory {
    /// `None` where the batch gave no row.
    pub(super) answers: AnswersByKey,
    pub(super) when_absent: Answer,
    /// Each is a `KeyError`.
    pub(super) errors: Box<[Box<Erased>]>,
}

impl Directory {
    fn for_every_key(answer: Answer) -> Self {
        Self {
            answers: AnswersByKey::new(),
            when_absent: answer,
            errors: Box::default(),
        }
    }

    #[inline]
    pub(super) fn get(&self, index: KeyIndex) -> Answer {
        match self.answers.get(index as usize) {
            Some(Some(answer)) => *answer,
            _ => self.when_absent,
        }
    }
}

pub(super) struct Table<V> {
    pub(super) directory: Directory,
    pub(super) values: Vec<V>,
}

/// One answer, which a shared run of the body or the request cache may want to keep.
pub(super) trait Keep {
    /// A [`Table`] that gives it for every key.
    fn to_table(&self) -> Box<Erased>;
}

impl<V: Clone + Send + Sync + 'static> Keep for Option<&V> {
    fn to_table(&self) -> Box<Erased> {
        let mut table = Table {
            directory: Directory::for_every_key(Answer::Nothing),
            values: Vec::with_capacity(1),
        };
        if let Some(value) = *self {
            table.directory.when_absent = Answer::At(0);
            table.values.push(value.clone());
        }
        Box::new(table)
    }
}

#[inline]
pub(super) fn copier(answer: &dyn Keep) -> impl Fn() -> Arc<Erased> {
    || Arc::from(answer.to_table())
}
