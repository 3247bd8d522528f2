//! The attribute's constant options.

#![allow(missing_docs)]

use crate::config::{DEFAULT_MAX_WAIT_MS, Settings};
use crate::observe::ScopePart;

#[derive(Debug)]
pub struct Options {
    pub name: Option<&'static str>,
    pub settings: Settings,
    /// In the order in which a call gives them.
    pub scope_parts: &'static [ScopePart],
    pub share_in_flight: bool,
    pub request_cache: bool,
    pub on_timeout: bool,
    pub retry_after: bool,
    /// An option says what a batch does that the body would not, so even a lone call is sent as one.
    pub always_batches: bool,
}

impl Options {
    /// Evaluated in a `const`, so that invalid numbers fail the build.
    #[track_caller]
    pub const fn checked(self) -> Self {
        if let Some(problem) = self.settings.problem(DEFAULT_MAX_WAIT_MS) {
            panic!("{}", problem);
        }
        self
    }
}
