//! The part of building a table that depends on none of the user's types, and so is compiled once.

use std::hash::Hash;
use std::mem;

use super::likeness::{Likeness, Spellings};
use super::table::{Answer, Directory};
use crate::erased::Erased;
use crate::observe::Cause;
use crate::read::{Function, Outcome, Report, Sent};

pub(super) struct Tally {
    pub(super) function: &'static Function,
    /// `None` where a key was sent and has no row yet.
    pub(super) answers: Vec<Option<Answer>>,
    /// How many keys were sent.
    pub(super) sent: usize,
    /// Which keys the batch gave a `None`. Empty if it has no way to, or cannot leave a key out.
    got_none: Vec<bool>,
    errors: Vec<Box<Erased>>,
    /// What a key without a row gets, going by the function's return type and `group_by`.
    pub(super) when_absent: Answer,
    /// What the user says that it gets instead.
    pub(super) on_missing: Option<Answer>,
    /// False under `match_by` and `positional`, which no respelling misleads.
    pub(super) is_matched_by_equality: bool,
    pub(super) is_grouped: bool,
    /// One for each row whose key nobody asked for.
    pub(super) strays: Vec<Likeness>,
    duplicates: usize,
    unanswered_keys: usize,
    /// How many positional values came and how many keys went, if they differ.
    miscount: Option<(usize, usize)>,
}

impl Tally {
    pub(super) fn new(all_keys: usize, sent: &Sent, is_optional: bool) -> Self {
        let initial = sent.subset.is_some().then_some(Answer::NotSent);
        let mut answers = vec![initial; all_keys];
        for index in sent.subset.iter().flatten() {
            answers[*index as usize] = None;
        }
        Self {
            function: sent.function,
            answers,
            sent: sent.subset.as_ref().map_or(all_keys, |subset| subset.len()),
            got_none: Vec::new(),
            errors: Vec::new(),
            when_absent: match is_optional {
                true => Answer::Nothing,
                false => Answer::MISSING,
            },
            on_missing: None,
            is_matched_by_equality: true,
            is_grouped: false,
            strays: Vec::new(),
            duplicates: 0,
            unanswered_keys: 0,
            miscount: None,
        }
    }

    #[inline]
    pub(super) fn was_sent(&self, index: usize) -> bool {
        !matches!(self.answers[index], Some(Answer::NotSent))
    }

    /// Whether `index` takes `answer`, whose value must then be stored.
    #[inline]
    pub(super) fn claim(&mut self, index: Option<usize>, answer: Answer) -> bool {
        let Some(index) = index else { return false };
        let is_first = self.answers[index].is_none();
        self.answers[index] = Some(if is_first {
            answer
        } else {
            // Picking one of two rows could hand a caller the wrong one.
            self.duplicates += 1;
            Answer::FallBack(Cause::Duplicate)
        });
        is_first
    }

    pub(super) fn add_error(&mut self, index: Option<usize>, error: Box<Erased>) {
        if self.claim(index, Answer::Error(self.errors.len() as u32)) {
            self.errors.push(error);
        }
    }

    /// Gives `index` whatever `source` got.
    pub(super) fn copy_answer(&mut self, source: usize, index: usize) {
        if let Some(Answer::Own(position)) = self.answers[source] {
            self.answers[source] = Some(Answer::Common(position));
        }
        self.answers[index] = self.answers[source];
        if self.got_none.get(source) == Some(&true) {
            self.got_none[index] = true;
        }
    }

    /// Whether there is one value for each key. If not, the batch fails.
    pub(super) fn check_count(&mut self, returned: usize) -> bool {
        self.miscount = (returned != self.sent).then_some((returned, self.sent));
        returned == self.sent
    }

    /// The batch's values are `Option`s, so a key that it leaves out is unanswered, and not absent.
    pub(super) fn expect_none(&mut self) {
        self.got_none = vec![false; self.answers.len()];
    }

    #[inline]
    pub(super) fn add_none(&mut self, index: Option<usize>) {
        if let Some(got_none) = index.and_then(|index| self.got_none.get_mut(index)) {
            *got_none = true;
        }
    }

    #[cold]
    pub(super) fn add_stray<Q: Hash + ?Sized>(&mut self, key: &Q) {
        self.strays.push(Likeness::of(key));
    }

    /// `with_value` is how many keys have claimed a value.
    pub(super) fn take_directory(&mut self, keys: &dyn Spellings, with_value: usize) -> Directory {
        if self.is_matched_by_equality {
            self.doubt_answers(keys, with_value + self.errors.len());
        }
        if self.on_missing.is_none() {
            for (answer, got_none) in self.answers.iter_mut().zip(&self.got_none) {
                if !got_none {
                    answer.get_or_insert(Answer::MISSING);
                }
            }
        }
        let when_absent = self.on_missing.unwrap_or(self.when_absent);
        let needs_body =
            |answer: &&Option<Answer>| matches!(answer.unwrap_or(when_absent), Answer::FallBack(_));
        self.unanswered_keys = self.answers.iter().filter(needs_body).count();
        Directory {
            answers: mem::take(&mut self.answers),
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
                unanswered_keys: 0,
            };
        }
        let extra = self.duplicates;
        let problem = (extra > 0).then(|| {
            format!("returned more than one row for a key ({extra} too many); those keys fall back")
        });
        Report {
            outcome: Outcome::Answered(table),
            problem,
            unanswered_keys: self.unanswered_keys,
        }
    }
}
