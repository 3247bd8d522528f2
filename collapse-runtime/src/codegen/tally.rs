//! The part of building a table that depends on none of the user's types, and so is compiled once.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use super::table::{Answer, AnswersByKey, Directory};
use crate::erased::Erased;
use crate::observe::Cause;
use crate::read::{Function, Outcome, Report, Sent};

const STRAY_KEY: &str = "the batch returned a key that nobody asked for, so the keys that got \
    nothing run the body. If the store respells keys (case, padding), say when two are the same, as \
    in `match_by = |key| key.to_lowercase()`. If it just returns extra rows, leave them out or write \
    `on_missing`";

pub(super) struct Tally {
    function: &'static Function,
    /// `None` where a key was sent and has no row yet.
    answers: AnswersByKey,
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
        let mut answers = AnswersByKey::from_elem(initial, all_keys);
        for index in sent.subset.iter().flatten() {
            answers[*index as usize] = None;
        }
        Self {
            function: sent.function,
            answers,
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
        self.answers[index] = self.answers[source];
    }

    /// Whether there is one value for each key. If not, the batch fails.
    pub(super) fn check_count(&mut self, returned: usize, sent: usize) -> bool {
        self.miscount = (returned != sent).then_some((returned, sent));
        returned == sent
    }

    pub(super) fn take_directory(&mut self) -> Directory {
        let when_absent = match self.on_missing {
            Some(answer) => answer,
            // The stray key's row may belong to any key that got none, and only the body can tell.
            None if self.has_stray_key => {
                if !self.function.has_had_stray_key.swap(true, Relaxed) {
                    self.function.telemetry.advise(STRAY_KEY);
                }
                Answer::MISSING
            }
            None => self.when_absent,
        };
        let needs_body = |answer: &Option<Answer>| {
            matches!(
                answer.unwrap_or(when_absent),
                Answer::FallBack(_) | Answer::NotSent
            )
        };
        self.answers_nobody = self.answers.iter().all(needs_body);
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
