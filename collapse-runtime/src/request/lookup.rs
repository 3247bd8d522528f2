//! A call's dealings with the cache of its request.

use std::hash::{BuildHasher, Hasher};
use std::ptr;
use std::sync::Arc;

use foldhash::fast::SeedableRandomState;
use smallvec::SmallVec;

use super::cache::{Entry, Question};
use super::current::Request;
use crate::erased::{Erased, Part, StoredParts};
use crate::observe::Telemetry;

const CAPACITY: usize = 10_000;

pub(crate) enum Lookup {
    Hit(Arc<Erased>),
    Miss(Box<CacheMiss>),
}

/// What tells a call's entry from the others. A function is known by the telemetry that counts its hits.
struct Borrowed<'a> {
    hash: u64,
    function: &'static Telemetry,
    parts: SmallVec<[&'a dyn Part; 4]>,
}

impl<'a> Borrowed<'a> {
    fn new(
        function: &'static Telemetry,
        hasher: &SeedableRandomState,
        scope: &[&'a dyn Part],
        key: &'a dyn Part,
    ) -> Self {
        let parts: SmallVec<[&dyn Part; 4]> = scope.iter().copied().chain([key]).collect();
        let mut hasher = hasher.build_hasher();
        parts.iter().for_each(|part| part.hash_into(&mut hasher));
        Self {
            hash: hasher.finish(),
            function,
            parts,
        }
    }

    fn matches(&self, Entry { question, .. }: &Entry) -> bool {
        ptr::eq(question.function, self.function) && question.parts.equals(&self.parts)
    }
}

/// Removes the call's entry from the current request and those around it, and gives a new one.
pub(crate) fn renew(
    function: &'static Telemetry,
    hasher: &SeedableRandomState,
    scope: &[&dyn Part],
    key: &dyn Part,
) -> Option<Box<CacheMiss>> {
    let (current, call) = (
        Request::current()?,
        Borrowed::new(function, hasher, scope, key),
    );
    for request in current.and_outer() {
        let mut cache = request.cache.lock();
        let found = cache.entries.find_entry(call.hash, |it| call.matches(it));
        let removed = found.ok().map(|entry| entry.remove().0);
        cache.answers -= usize::from(removed.as_ref().is_some_and(|it| it.answer.is_some()));
        drop((cache, removed));
    }
    Some(miss(current, &call))
}

/// `None` outside a request scope.
pub(crate) fn look_up(
    function: &'static Telemetry,
    hasher: &SeedableRandomState,
    scope: &[&dyn Part],
    key: &dyn Part,
) -> Option<Lookup> {
    let (request, call) = (
        Request::current()?,
        Borrowed::new(function, hasher, scope, key),
    );
    let mut cache = request.cache.lock();
    let found = cache.entries.find(call.hash, |it| call.matches(it));
    if let Some(value) = found.and_then(|entry| entry.answer.clone()) {
        cache.count_hit(function);
        return Some(Lookup::Hit(value));
    }
    drop(cache);
    Some(Lookup::Miss(miss(request, &call)))
}

fn miss(request: Arc<Request>, call: &Borrowed<'_>) -> Box<CacheMiss> {
    // Outside the lock, since it runs the user's `Clone`.
    let question = Arc::new(Question {
        hash: call.hash,
        function: call.function,
        parts: StoredParts::new(&call.parts),
    });
    let mut cache = request.cache.lock();
    let slot = cache
        .entries
        .entry(call.hash, |it| call.matches(it), |it| it.question.hash);
    let new = || Entry {
        question: Arc::clone(&question),
        answer: None,
        misses: 0,
    };
    let entry = slot.or_insert_with(new).into_mut();
    entry.misses += 1;
    let question = Arc::clone(&entry.question);
    drop(cache);
    Box::new(CacheMiss { request, question })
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
