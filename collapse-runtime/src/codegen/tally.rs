//! The part of building a table that depends on none of the user's types, and so is compiled once.

use std::mem;

use super::table::{Answer, Index};
use crate::erased::Erased;
use crate::observe::Cause;
use crate::read::{Outcome, Report, Sent};

pub(super) struct Tally {
    /// `None` where a key was sent and has no row yet.
    slots: Box<[Option<Answer>]>,
    errors: Vec<Box<Erased>>,
    /// What a key without a row gets, going by the function's return type and `group_by`.
    pub(super) when_absent: Answer,
    /// What the user says that it gets instead.
    pub(super) on_missing: Option<Answer>,
    /// The batch returned a key that may be the store's spelling of one that was asked for.
    pub(super) has_stray_key: bool,
    duplicates: usize,
    answers_nobody: bool,
    /// How many positional values came and how many keys went, if they differ.
    miscount: Option<(usize, usize)>,
}

impl Tally {
    pub(super) fn new(all_keys: usize, sent: &Sent, is_optional: bool) -> Self {
        let initial = sent.subset.is_some().then_some(Answer::NotSent);
        let mut slots: Box<[_]> = vec![initial; all_keys].into();
        for slot in sent.subset.iter().flatten() {
            slots[*slot as usize] = None;
        }
        Self {
            slots,
            errors: Vec::new(),
            when_absent: match is_optional {
                true => Answer::Nothing,
                false => Answer::MISSING,
            },
            on_missing: None,
            has_stray_key: false,
            duplicates: 0,
            answers_nobody: false,
            miscount: None,
        }
    }

    #[inline]
    pub(super) fn was_sent(&self, slot: usize) -> bool {
        !matches!(self.slots[slot], Some(Answer::NotSent))
    }

    /// Whether `slot` takes `answer`, whose value must then be stored.
    #[inline]
    pub(super) fn claim(&mut self, slot: Option<usize>, answer: Answer) -> bool {
        let Some(slot) = slot else { return false };
        let is_first = self.slots[slot].is_none();
        self.slots[slot] = Some(if is_first {
            answer
        } else {
            // Picking one of two rows could hand a caller the wrong one.
            self.duplicates += 1;
            Answer::FallBack(Cause::Duplicate)
        });
        is_first
    }

    pub(super) fn add_error(&mut self, slot: Option<usize>, error: Box<Erased>) {
        if self.claim(slot, Answer::Error(self.errors.len() as u32)) {
            self.errors.push(error);
        }
    }

    /// Gives `slot` whatever `source` got.
    pub(super) fn copy_answer(&mut self, source: usize, slot: usize) {
        self.slots[slot] = self.slots[source];
    }

    /// Whether there is one value for each key. If not, the batch fails.
    pub(super) fn check_count(&mut self, returned: usize, sent: usize) -> bool {
        self.miscount = (returned != sent).then_some((returned, sent));
        returned == sent
    }

    pub(super) fn take_index(&mut self) -> Index {
        let when_absent = match self.on_missing {
            Some(answer) => answer,
            // The stray key's row may belong to any key that got none, and only the body can tell.
            None if self.has_stray_key => Answer::MISSING,
            None => self.when_absent,
        };
        let needs_body = |answer: &Option<Answer>| {
            matches!(
                answer.unwrap_or(when_absent),
                Answer::FallBack(_) | Answer::NotSent
            )
        };
        self.answers_nobody = self.slots.iter().all(needs_body);
        Index {
            slots: mem::take(&mut self.slots),
            when_absent,
            errors: mem::take(&mut self.errors).into(),
        }
    }

    pub(super) fn report(self, table: Box<Erased>) -> Report {
        if let Some((returned, sent)) = self.miscount {
            let problem = format!("returned {returned} positional values for {sent} keys");
            return Report {
                outcome: Outcome::Failed(Cause::Error),
                problem: Some(problem),
                answers_nobody: true,
            };
        }
        let extra = self.duplicates;
        let problem = (extra > 0).then(|| {
            format!("returned more than one row for a key ({extra} too many); those keys fall back")
        });
        Report {
            outcome: Outcome::Answered(table),
            problem,
            answers_nobody: self.answers_nobody,
        }
    }
}
