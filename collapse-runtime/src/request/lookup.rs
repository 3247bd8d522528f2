//! A call's dealings with the cache of its request.

use std::hash::{BuildHasher, Hasher};
use std::ptr;
use std::sync::Arc;

use foldhash::fast::SeedableRandomState;

use super::cache::{Entry, Question};
use super::current::Request;
use crate::erased::{Erased, Part, StoredParts};
use crate::observe::Telemetry;

const CAPACITY: usize = 10_000;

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
