//! `match_by`: matching returned keys to asked ones by a form that all spellings of a key share.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use super::answers::Answers;

/// The keys that were sent, by their form `M`.
pub struct Matches<M> {
    /// The first index that has each form. Rows go there.
    indices: HashMap<M, usize>,
    /// That first index, and a later one with the same form.
    respellings: Vec<(usize, usize)>,
}

impl<M> Default for Matches<M> {
    fn default() -> Self {
        Self {
            indices: HashMap::new(),
            respellings: Vec::new(),
        }
    }
}

impl<M> Matches<M> {
    /// Once the rows are in, gives each spelling of a key the same answer.
    pub fn finish<K, R, V, P>(self, answers: &mut Answers<'_, K, R, V, P>) {
        answers.tally.is_matched_by_equality = false;
        for (first, later) in self.respellings {
            answers.tally.copy_answer(first, later);
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "`match_by` gives a `{Self}`, which cannot be compared",
    label = "keys match when this is equal, so it must be `Hash + Eq + Clone`",
    note = "give the key in one spelling, as in `match_by = |mail| mail.to_lowercase()`"
)]
pub trait MatchedForm<M> {
    fn add(matches: &mut Matches<M>, index: usize, form: &Self);
    fn index_in(matches: &Matches<M>, form: &Self) -> Option<usize>;
}

#[diagnostic::do_not_recommend]
impl<T, M> MatchedForm<M> for T
where
    T: Hash + Eq + ToOwned<Owned = M> + ?Sized,
    M: Hash + Eq + Borrow<T>,
{
    fn add(matches: &mut Matches<M>, index: usize, form: &T) {
        match matches.indices.entry(form.to_owned()) {
            Entry::Occupied(first) => matches.respellings.push((*first.get(), index)),
            Entry::Vacant(vacant) => _ = vacant.insert(index),
        }
    }

    fn index_in(matches: &Matches<M>, form: &T) -> Option<usize> {
        matches.indices.get(form).copied()
    }
}
