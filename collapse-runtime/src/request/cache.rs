//! The answers that one request remembers.

use std::ptr;
use std::sync::Arc;

use hashbrown::HashTable;

use crate::erased::{Erased, StoredParts};
use crate::observe::Telemetry;

#[derive(Default)]
pub(super) struct Cache {
    pub(super) entries: HashTable<Entry>,
    /// How many of the entries have an answer.
    pub(super) answers: usize,
    /// Added to the functions' stats at the end, so that a hit writes nothing that is shared.
    pub(super) hits: Vec<(&'static Telemetry, u64)>,
}

/// Made at the first miss, since only a call's borrowed parts can be compared with stored ones. A
/// clear, a forget or a prime removes it, so an answer asked for before that has nowhere to go.
pub(super) struct Entry {
    pub(super) question: Arc<Question>,
    pub(super) answer: Option<Arc<Erased>>,
    /// The calls that may yet answer it. If none does, the last removes it.
    pub(super) misses: usize,
}

pub(super) struct Question {
    pub(super) hash: u64,
    pub(super) function: &'static Telemetry,
    /// The scope, then the key.
    pub(super) parts: StoredParts,
}

impl Cache {
    pub(super) fn count_hit(&mut self, function: &'static Telemetry) {
        match self
            .hits
            .iter_mut()
            .find(|(other, _)| ptr::eq(*other, function))
        {
            Some((_, hits)) => *hits += 1,
            None => self.hits.push((function, 1)),
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        for (function, hits) in &self.hits {
            function.count_cache_hits(*hits);
        }
    }
}
