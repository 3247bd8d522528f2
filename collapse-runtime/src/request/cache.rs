//! The answers that one request remembers.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::{mem, ptr};

use foldhash::fast::SeedableRandomState;
use hashbrown::HashTable;

use super::Request;
use crate::erased::Erased;
use crate::erased::{Part, StoredParts};
use crate::observe::Telemetry;

const CAPACITY: usize = 10_000;

#[derive(Default)]
pub(super) struct Cache {
    entries: HashTable<Entry>,
    /// How many of the entries have an answer.
    answers: usize,
    /// Added to the functions' stats at the end, so that a hit writes nothing that is shared.
    hits: Vec<(&'static Telemetry, u64)>,
}

/// Made at the first miss, since only a call's borrowed parts can be compared with stored ones. A
/// clear removes it, so an answer asked for before that has nowhere to go.
struct Entry {
    question: Arc<Question>,
    answer: Option<Arc<Erased>>,
    /// The calls that may yet answer it. If none does, the last removes it.
    misses: usize,
}

struct Question {
    hash: u64,
    function: &'static Telemetry,
    /// The scope, then the key.
    parts: StoredParts,
}

impl Cache {
    fn count_hit(&mut self, function: &'static Telemetry) {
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

impl Request {
    pub(super) fn clear_cache(&self) {
        let mut cache = self.cache.lock();
        cache.answers = 0;
        let entries = mem::take(&mut cache.entries);
        drop(cache);
        drop(entries);
    }

    fn hits(&self) -> u64 {
        self.cache.lock().hits.iter().map(|(_, hits)| hits).sum()
    }
}

pub(crate) enum Lookup {
    Hit(Arc<Erased>),
    Miss(Box<CacheMiss>),
}

/// `None` outside a request scope. A function is known by the telemetry that counts its hits.
pub(crate) fn look_up(
    function: &'static Telemetry,
    hasher: &SeedableRandomState,
    scope: &[&dyn Part],
    key: &dyn Part,
) -> Option<Lookup> {
    let request = Request::current()?;
    let parts: smallvec::SmallVec<[&dyn Part; 4]> = scope.iter().copied().chain([key]).collect();
    let mut hasher = hasher.build_hasher();
    parts.iter().for_each(|part| part.hash_into(&mut hasher));
    let hash = hasher.finish();

    let is_match = |Entry { question, .. }: &Entry| {
        ptr::eq(question.function, function) && question.parts.equals(&parts)
    };

    let mut cache = request.cache.lock();
    let found = cache.entries.find(hash, is_match);
    if let Some(value) = found.and_then(|entry| entry.answer.clone()) {
        cache.count_hit(function);
        return Some(Lookup::Hit(value));
    }
    drop(cache);

    // Outside the lock, since it runs the user's `Clone`.
    let question = Arc::new(Question {
        hash,
        function,
        parts: StoredParts::new(&parts),
    });
    let mut cache = request.cache.lock();
    let slot = cache.entries.entry(hash, is_match, |it| it.question.hash);
    let new = || Entry {
        question: Arc::clone(&question),
        answer: None,
        misses: 0,
    };
    let entry = slot.or_insert_with(new).into_mut();
    entry.misses += 1;
    let question = Arc::clone(&entry.question);
    drop(cache);
    Some(Lookup::Miss(Box::new(CacheMiss { request, question })))
}

/// Where a call's answer is to be remembered.
pub(crate) struct CacheMiss {
    request: Arc<Request>,
    question: Arc<Question>,
}

impl CacheMiss {
    pub(crate) fn fill(self, value: Arc<Erased>) {
        let cache = &mut *self.request.cache.lock();
        if cache.answers >= CAPACITY {
            return;
        }
        let hash = self.question.hash;
        let entry = cache.entries.find_mut(hash, |it| self.is_for(it));
        // Concurrent misses for one key keep the first answer.
        if let Some(entry) = entry.filter(|entry| entry.answer.is_none()) {
            entry.answer = Some(value);
            cache.answers += 1;
        }
    }

    fn is_for(&self, entry: &Entry) -> bool {
        Arc::ptr_eq(&entry.question, &self.question)
    }
}

impl Drop for CacheMiss {
    fn drop(&mut self) {
        let entries = &mut self.request.cache.lock().entries;
        if let Ok(mut entry) = entries.find_entry(self.question.hash, |it| self.is_for(it)) {
            entry.get_mut().misses -= 1;
            if entry.get().misses == 0 && entry.get().answer.is_none() {
                entry.remove();
            }
        }
    }
}

/// Tells whether work done from now on may have used the current request's cache.
pub(crate) struct CacheReads(Option<(Arc<Request>, u64)>);

impl CacheReads {
    pub(crate) fn from_now() -> Self {
        Self(Request::current().map(|request| {
            let hits = request.hits();
            (request, hits)
        }))
    }

    pub(crate) fn any_hits(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|(request, hits)| request.hits() > *hits)
    }
}
