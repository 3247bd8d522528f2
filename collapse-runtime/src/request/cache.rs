//! The answers that one request remembers.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::{mem, ptr};

use hashbrown::HashTable;

use super::Request;
use crate::collapser::{Erased, Function};
use crate::part::{Part, StoredParts};

const CAPACITY: usize = 10_000;

#[derive(Default)]
pub(super) struct Cache {
    entries: HashTable<(Question, Arc<Erased>)>,
    /// How often the cache has been cleared. An answer asked for before a clear is not kept.
    generation: u64,
    /// Added to the functions' stats at the end, so that a hit writes nothing that is shared.
    hits: Vec<(&'static Function, u64)>,
}

struct Question {
    hash: u64,
    function: &'static Function,
    /// The scope, then the key.
    parts: StoredParts,
}

impl Cache {
    fn count_hit(&mut self, function: &'static Function) {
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
            function.telemetry.cache_hits(*hits);
        }
    }
}

impl Request {
    pub(super) fn clear_cache(&self) {
        let mut cache = self.cache.lock();
        cache.generation += 1;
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

/// `None` outside a request scope.
pub(crate) fn look_up(
    function: &'static Function,
    scope: &[&dyn Part],
    key: &dyn Part,
) -> Option<Lookup> {
    let request = Request::current()?;
    let parts: smallvec::SmallVec<[&dyn Part; 4]> = scope.iter().copied().chain([key]).collect();
    let mut hasher = function.hasher.build_hasher();
    parts.iter().for_each(|part| part.hash_into(&mut hasher));
    let hash = hasher.finish();

    let mut cache = request.cache.lock();
    let found = cache.entries.find(hash, |(question, _)| {
        ptr::eq(question.function, function) && question.parts.equals(&parts)
    });
    if let Some(value) = found.map(|(_, value)| Arc::clone(value)) {
        cache.count_hit(function);
        return Some(Lookup::Hit(value));
    }
    let generation = cache.generation;
    drop(cache);

    let parts = StoredParts::new(&parts);
    Some(Lookup::Miss(Box::new(CacheMiss {
        request,
        generation,
        question: Question {
            hash,
            function,
            parts,
        },
    })))
}

/// Where a call's answer is to be remembered.
pub(crate) struct CacheMiss {
    request: Arc<Request>,
    generation: u64,
    question: Question,
}

impl CacheMiss {
    pub(crate) fn fill(self, value: Arc<Erased>) {
        let hash = self.question.hash;
        let mut cache = self.request.cache.lock();
        // Concurrent misses for one key keep the first answer. A mere collision is not kept either.
        let is_known = cache
            .entries
            .find(hash, |(other, _)| other.hash == hash)
            .is_some();
        if !is_known && cache.generation == self.generation && cache.entries.len() < CAPACITY {
            let entry = (self.question, value);
            cache
                .entries
                .insert_unique(hash, entry, |(question, _)| question.hash);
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
