//! What the functions on one runtime have done since a test began to watch them.
//!
//! An engine lets a batch's callers go first, and counts the batch after. On another thread a test
//! may meanwhile read its watch, or start a new one. [`Counting`] closes both gaps.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Instant;

use super::stats::FunctionStats;
use super::totals::{Cause, Totals};
use crate::rt::{self, Mutex, Runtime, RuntimeId};

static JOURNALS: LazyLock<Mutex<Vec<Arc<Journal>>>> = LazyLock::new(Mutex::default);
/// The length of [`JOURNALS`], so that a process in which nobody watches never takes its lock.
static OPEN: AtomicUsize = AtomicUsize::new(0);
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// While this thread is [`Counting`]: the number of the first journal that began after it did.
    static FIRST_TOO_NEW: Cell<Option<u64>> = const { Cell::new(None) };
}

/// One watch's record.
pub(crate) struct Journal {
    number: u64,
    runtime: RuntimeId,
    is_strict: bool,
    /// The threads that are [`Counting`] for it.
    writers: AtomicUsize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
pub(crate) struct Entries {
    /// By name.
    pub(crate) functions: BTreeMap<String, Record>,
    pub(crate) bodies: u64,
    /// The first fault of a batch function, under a strict watch.
    failure: Option<String>,
}

#[derive(Default)]
pub(crate) struct Record {
    pub(super) totals: Totals,
    pub(crate) batch_sizes: Vec<usize>,
    has_timed_out_on_paused_clock: bool,
}

impl Record {
    pub(super) fn count_fallbacks(&mut self, cause: Cause, calls: u64) {
        self.totals.fallbacks[cause as usize].fetch_add(calls, SeqCst);
        self.has_timed_out_on_paused_clock |= cause == Cause::Timeout && is_clock_paused();
    }

    /// A busy machine cannot cause these time-outs, and the test has seen only the fallback.
    fn paused_clock_failure(&self, name: &str) -> Option<String> {
        let stats = self.stats(name);
        let have_all_failed = stats.failed_batches >= stats.batches.max(1);
        (self.has_timed_out_on_paused_clock && have_all_failed).then(|| {
            format!(
                "the batches of `{name}` timed out under a strict watch, on a paused clock. While a \
                 batch waits for real I/O or another thread, tokio moves that clock straight to its \
                 deadline: run this test on the real clock. To test time-outs, use `testing::watch()`"
            )
        })
    }

    pub(crate) fn stats(&self, name: &str) -> FunctionStats {
        let mut stats = FunctionStats {
            name: name.to_owned(),
            ..FunctionStats::default()
        };
        self.totals.add_to(&mut stats);
        stats
    }
}

/// tokio has no function for this. A paused clock stands still while the real one moves.
fn is_clock_paused() -> bool {
    let (before, real) = (rt::now(), Instant::now());
    while Instant::now() == real {
        std::hint::spin_loop();
    }
    rt::now() == before
}

impl Journal {
    pub(crate) fn open(runtime: RuntimeId, is_strict: bool) -> Arc<Self> {
        let mut journals = JOURNALS.lock();
        let journal = Arc::new(Self {
            number: NEXT_NUMBER.load(SeqCst),
            runtime,
            is_strict,
            writers: AtomicUsize::new(0),
            entries: Mutex::default(),
        });
        journals.push(Arc::clone(&journal));
        OPEN.store(journals.len(), SeqCst);
        // Last, so that a thread that takes this journal for an older one also finds it listed.
        NEXT_NUMBER.fetch_add(1, SeqCst);
        journal
    }

    /// Gives its failure, if it has one.
    pub(crate) fn close(&self) -> Option<String> {
        let mut journals = JOURNALS.lock();
        journals.retain(|journal| journal.number != self.number);
        OPEN.store(journals.len(), SeqCst);
        drop(journals);
        self.read(|entries| self.failure(entries))
    }

    /// Why a strict watch has failed. Time-outs are judged only now, over all batches so far.
    pub(crate) fn failure(&self, entries: &Entries) -> Option<String> {
        let mut functions = entries.functions.iter().filter(|_| self.is_strict);
        let timed_out = || functions.find_map(|(name, it)| it.paused_clock_failure(name));
        entries.failure.clone().or_else(timed_out)
    }

    /// Every call that has returned is in what `read` is shown.
    pub(crate) fn read<R>(&self, read: impl FnOnce(&Entries) -> R) -> R {
        // A subscriber or a waker that reads a watch would wait for its own thread.
        while self.writers.load(SeqCst) > 0 && FIRST_TOO_NEW.get().is_none() {
            thread::yield_now();
        }
        read(&self.entries.lock())
    }
}

/// The journals that should hear of what this thread does now.
fn listening() -> Vec<Arc<Journal>> {
    let runtime = (OPEN.load(SeqCst) > 0).then(Runtime::current).flatten();
    let Some(runtime) = runtime.map(|runtime| runtime.id()) else {
        return Vec::new();
    };
    let first_too_new = FIRST_TOO_NEW.get().unwrap_or(u64::MAX);
    let listens = |it: &&Arc<Journal>| it.runtime == runtime && it.number < first_too_new;
    JOURNALS.lock().iter().filter(listens).cloned().collect()
}

/// Whether a watch sees the current runtime.
pub(crate) fn is_watched() -> bool {
    !listening().is_empty()
}

/// Held from before a batch's callers can see its end until it has been counted, with its runtime
/// current. A watch that is read meanwhile waits, and one that starts meanwhile hears none of it.
pub(crate) struct Counting {
    journals: Vec<Arc<Journal>>,
    outer: Option<u64>,
}

impl Counting {
    pub(crate) fn begin() -> Self {
        let outer = FIRST_TOO_NEW.replace(Some(NEXT_NUMBER.load(SeqCst)));
        let journals = listening();
        for journal in &journals {
            journal.writers.fetch_add(1, SeqCst);
        }
        Self { journals, outer }
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        for journal in &self.journals {
            journal.writers.fetch_sub(1, SeqCst);
        }
        FIRST_TOO_NEW.set(self.outer);
    }
}

pub(super) fn record(function: &str, change: impl Fn(&mut Record)) {
    for journal in listening() {
        let functions = &mut journal.entries.lock().functions;
        change(functions.entry(function.to_owned()).or_default());
    }
}

/// A batch function has failed. Call this before its callers can know.
pub(crate) fn note_failure(function: &str, problem: &str) {
    for journal in listening().iter().filter(|journal| journal.is_strict) {
        let failure = || format!("a batch of `{function}` failed under a strict watch: {problem}");
        journal.entries.lock().failure.get_or_insert_with(failure);
    }
}

/// A call is about to run its body. Under a strict watch that has failed, it panics instead.
pub(crate) fn note_body() {
    for journal in listening() {
        let mut entries = journal.entries.lock();
        if let Some(failure) = entries.failure.clone() {
            drop(entries);
            panic!("{failure}");
        }
        entries.bodies += 1;
    }
}
