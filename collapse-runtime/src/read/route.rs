//! Where a call goes first.

use std::sync::Arc;

use crate::erased::{Erased, Part};
use crate::function::Function;
use crate::request::{self, CacheMiss, Lookup};
use crate::rt::Runtime;
use crate::rt::reentry::{self, Inside};

/// With each way to an answer goes the entry of the request cache that the answer is to fill.
pub(super) enum Route {
    /// To the other callers on this runtime.
    Collapsed(Runtime, Option<Box<CacheMiss>>),
    Body(Option<Box<CacheMiss>>),
    Cached(Arc<Erased>),
}

impl Route {
    /// A call that is made `inside` its own function's query would wait for itself.
    #[inline(always)]
    pub(super) fn of<P>(
        function: &'static Function<P>,
        inside: Inside,
        scope: &[&dyn Part],
        key: &dyn Part,
    ) -> Self {
        let (telemetry, hasher) = (&function.telemetry, &function.hasher);
        let has_cache = function.options.request_cache;
        if has_cache && request::is_naming() {
            return Self::Body(request::renew(telemetry, hasher, scope, key));
        }
        if !function.settings.is_enabled() || inside.holds() {
            return Self::Body(None);
        }
        let mut cache_miss = None;
        // A batch serves many requests, so it must not read its runner's cache.
        if has_cache && !reentry::is_inside_a_batch() {
            match request::look_up(telemetry, hasher, scope, key) {
                Some(Lookup::Hit(value)) => return Self::Cached(value),
                Some(Lookup::Miss(miss)) => cache_miss = Some(miss),
                None => {}
            }
        }
        match Runtime::current() {
            Some(runtime) => Self::Collapsed(runtime, cache_miss),
            None => Self::Body(cache_miss),
        }
    }
}
