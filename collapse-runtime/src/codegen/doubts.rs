//! The keys whose answers a store that respells may have got wrong, and which so run the body.
//!
//! A store may find a key and return it in its own spelling: in another case, padded, or cut to a
//! date. Its row then comes under a *stray* key, which nobody asked for, or under the key of another
//! caller. Either way its own caller would be told that there is none, or get a short list.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use super::likeness::{Likeness, Spellings};
use super::table::Answer;
use super::tally::Tally;

const STRAY_KEY: &str = "the batch returned a key that nobody asked for, so from now on keys that get \
    nothing, or may get too few rows, run the body. If the store respells keys (case, padding), say \
    when two are the same, as in `match_by = |key| key.to_lowercase()`. If it just returns extra \
    rows, leave them out or write `match_by = |key| key`";

impl Tally {
    /// Call it once all rows are in, if they were matched to keys by equality. `answered` is how many
    /// keys got a row or an error.
    pub(super) fn doubt_answers(&mut self, keys: &dyn Spellings, answered: usize) {
        if !self.strays.is_empty() {
            self.learn_from_strays(keys);
        }
        let function = self.function;
        if function.has_had_stray_key.load(Relaxed) {
            self.when_absent = Answer::MISSING;
        }
        // The keys that rows came under. A key that has rows can have lost others only to a second.
        let spellings = answered + self.strays.len();
        let may_be_short = self.is_grouped && spellings > 1;
        if may_be_short && function.has_had_unlike_stray_key.load(Relaxed) {
            let lists = self.answers.iter_mut().flatten();
            lists.for_each(|answer| *answer = Answer::MISSING);
            return;
        }
        let may_be_false = answered < self.sent && spellings > 0 && self.trusts_absence();
        if (may_be_short || may_be_false) && keys.have_text() {
            self.doubt_alike(keys);
        }
    }

    /// Whether a key without a row would get `None` or an empty list, with nobody's word for it.
    fn trusts_absence(&self) -> bool {
        self.on_missing.is_none() && !matches!(self.when_absent, Answer::FallBack(_))
    }

    #[cold]
    fn learn_from_strays(&self, keys: &dyn Spellings) {
        let function = self.function;
        if self.is_grouped {
            let sent = (0..self.answers.len()).filter(|index| self.was_sent(*index));
            let asked: HashSet<_> = sent.map(|index| keys.likeness(index)).collect();
            if !self.strays.iter().all(|stray| asked.contains(stray)) {
                function.has_had_unlike_stray_key.store(true, Relaxed);
            }
        }
        let has_effect = self.is_grouped || self.on_missing.is_none();
        if !function.has_had_stray_key.swap(true, Relaxed) && has_effect {
            function.telemetry.advise(STRAY_KEY);
        }
    }

    /// Doubts each absent key, and each list, that is like another key under which rows came.
    fn doubt_alike(&mut self, keys: &dyn Spellings) {
        let sent = (0..self.answers.len()).filter(|index| self.was_sent(*index));
        let sent: Vec<_> = sent.map(|index| (index, keys.likeness(index))).collect();
        let with_rows = sent
            .iter()
            .filter(|(index, _)| self.answers[*index].is_some());
        let hasher = self.function.hasher.clone();
        let mut spellings =
            HashMap::<Likeness, u32, _>::with_capacity_and_hasher(sent.len(), hasher);
        for likeness in with_rows.map(|(_, likeness)| likeness).chain(&self.strays) {
            *spellings.entry(*likeness).or_default() += 1;
        }
        for (index, likeness) in sent {
            let is_in_doubt = match self.answers[index] {
                Some(_) => self.is_grouped && spellings[&likeness] > 1,
                None => self.trusts_absence() && spellings.contains_key(&likeness),
            };
            if is_in_doubt {
                self.answers[index] = Some(Answer::MISSING);
            }
        }
    }
}
