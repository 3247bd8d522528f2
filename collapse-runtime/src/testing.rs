//! Check in a test that calls are batched, and that the batch function works.
//!
//! The fallback lets a broken batch function pass its tests: the body gives the right answers, one
//! query at a time. Under a [`strict`] watch it fails them.
//!
//! ```
//! use collapse_runtime::{request_collapser, testing};
//!
//! #[request_collapser(batch = "prices", positional)]
//! async fn price(id: u64) -> u64 {
//!     id * 100
//! }
//!
//! async fn prices(ids: &[u64]) -> Vec<u64> {
//!     ids.iter().map(|id| id * 100).collect()
//! }
//!
//! async fn checkout() -> u64 {
//!     let (tea, cake, more_tea) = tokio::join!(price(1), price(2), price(1));
//!     tea + cake + more_tea + price(3).await
//! }
//!
//! # #[tokio::main] async fn main() {
//! let watch = testing::strict();
//! checkout().await;
//! assert_eq!(watch.queries(), 2);
//!
//! assert_eq!(watch.batch_sizes("price"), [2, 1]);
//! assert_eq!(watch.stats("price").merged_calls, 1);
//! # }
//! ```
//!
//! A watch sees the calls on the runtime that started it, from any task or thread, and no others.
//! Each `#[tokio::test]` has a runtime of its own, so tests that run side by side do not see each
//! other. [Settings](crate::settings) still belong to the whole process.
//!
//! Calls that are joined in one task gather the same way in every run. Tasks on a multi-thread
//! runtime race, so their batch sizes vary unless the function has a `window_ms`.
//!
//! Turn the feature `testing` on under `[dev-dependencies]`, and your release build has none of this.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::thread;

use crate::observe::FunctionStats;
use crate::observe::watch::{Entries, Journal, Record};
use crate::rt::Runtime;

/// Starts to watch the annotated functions on the current runtime. They behave as they always do.
///
/// # Panics
///
/// Outside a tokio runtime.
#[track_caller]
pub fn watch() -> Watch {
    Watch::start(false)
}

/// Like [`watch`], but a batch that panics, returns an error, or gives the wrong number of values
/// or two for one key fails the test. So does a mismatch under [`verify`](crate::request_collapser#verify),
/// which is the way to catch a batch that gives wrong answers, or too few rows.
///
/// From then on a call panics instead of running its body. So does the watch when it is read or
/// dropped, in case that call was in a task that nobody awaits, or the error went to `on_error`.
///
/// A time-out is no failure, since a busy machine can cause one. Nor is a key that the batch left
/// out, or gave an error of its own. To rule those out too, assert that [`Watch::bodies`] is 0.
///
/// On a paused clock, though, the watch panics when it is read or dropped if as many of a function's
/// batches have timed out as were sent. That is what real I/O does there: while a batch waits for it,
/// tokio moves the clock straight to the deadline. Test real I/O on the real clock, and a backend
/// that always hangs under [`watch`].
///
/// # Panics
///
/// Outside a tokio runtime.
#[track_caller]
pub fn strict() -> Watch {
    Watch::start(true)
}

/// Watches one runtime until it is dropped. Each watch counts from zero, and several may overlap.
///
/// A batch is counted when it ends, which is at the latest when its last call returns. A cache hit
/// is counted when its request scope ends.
///
/// A function is named as in [`stats`](crate::stats), or by the end of its path: `"fetch"` or
/// `"Users::fetch"` for `app::Users::fetch`. A name that fits no function seen by this watch, or
/// several, panics, so that a misspelt one cannot pass for a function that sent nothing.
#[must_use = "it watches only until it is dropped"]
pub struct Watch(Arc<Journal>);

impl Watch {
    #[track_caller]
    fn start(is_strict: bool) -> Self {
        let runtime = Runtime::current().expect("a watch must be started inside a tokio runtime");
        Self(Journal::open(runtime.id(), is_strict))
    }

    /// What the backend was asked for: every call of a batch function, and every run of a body.
    #[must_use]
    #[track_caller]
    pub fn queries(&self) -> u64 {
        let sends = |it: &FunctionStats| it.batches + it.restarts + it.resent_batches;
        self.read(|entries| entries.bodies + all_stats(entries).iter().map(sends).sum::<u64>())
    }

    /// The runs of all functions' bodies: fallbacks, and calls that went straight to the body.
    #[must_use]
    #[track_caller]
    pub fn bodies(&self) -> u64 {
        self.read(|entries| entries.bodies)
    }

    /// The distinct keys, or the items, in each of the function's batches, in the order in which
    /// those ended. A batch that was sent again is listed once.
    #[must_use]
    #[track_caller]
    pub fn batch_sizes(&self, function: &str) -> Vec<usize> {
        self.read_function(function, |_, record| record.batch_sizes.clone())
    }

    /// The function's totals. The fields that describe the present moment (`queue_depth`,
    /// `fallback_limit` and `suspended_scopes`) are 0.
    #[must_use]
    #[track_caller]
    pub fn stats(&self, function: &str) -> FunctionStats {
        self.read_function(function, |name, record| record.stats(name))
    }

    /// The totals of each function that has had a batch or a cache hit, in order of name.
    #[must_use]
    #[track_caller]
    pub fn functions(&self) -> Vec<FunctionStats> {
        self.read(all_stats)
    }

    #[track_caller]
    fn read_function<R>(&self, wanted: &str, read: impl FnOnce(&str, &Record) -> R) -> R {
        let found = self.read(|entries| {
            let name = full_name(wanted, entries.functions.keys())?;
            Ok::<_, String>(read(name, &entries.functions[name]))
        });
        match found {
            Ok(found) => found,
            Err(problem) => panic!("{problem}"),
        }
    }

    #[track_caller]
    fn read<R>(&self, read: impl FnOnce(&Entries) -> R) -> R {
        let (failure, result) = self.0.read(|it| (self.0.failure(it), read(it)));
        match failure {
            Some(failure) => panic!("{failure}"),
            None => result,
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(failure) = self.0.close().filter(|_| !thread::panicking()) {
            panic!("{failure}");
        }
    }
}

/// Lists each function's batch sizes, which is what the message of a failed assertion needs.
impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (batch_sizes, bodies) = self.0.read(|entries| {
            let functions = entries.functions.iter();
            let sizes = functions.map(|(name, it)| (name.clone(), it.batch_sizes.clone()));
            (BTreeMap::from_iter(sizes), entries.bodies)
        });
        f.debug_struct("Watch")
            .field("batch_sizes", &batch_sizes)
            .field("bodies", &bodies)
            .finish()
    }
}

fn all_stats(entries: &Entries) -> Vec<FunctionStats> {
    let functions = entries.functions.iter();
    functions.map(|(name, it)| it.stats(name)).collect()
}

/// The one of `names` that is `wanted`, or else the only path that ends in it.
fn full_name<'a>(wanted: &str, names: impl Iterator<Item = &'a String>) -> Result<&'a str, String> {
    let names = Vec::from_iter(names.map(String::as_str));
    if let Some(exact) = names.iter().find(|name| **name == wanted) {
        return Ok(exact);
    }
    let ending = format!("::{wanted}");
    let fitting = names.iter().copied().filter(|name| name.ends_with(&ending));
    match *Vec::from_iter(fitting) {
        [only] => Ok(only),
        [] => Err(format!(
            "this watch has seen no batch of a function called `{wanted}`; it has seen {names:?}"
        )),
        ref several => Err(format!("`{wanted}` could be any of {several:?}")),
    }
}
