//! Finding out that a foreign `block_on` has taken the thread away from tokio's scheduler.
//!
//! A call there would wait for ever: for a timer, or for another caller, that only this thread can
//! run. From inside, a foreign executor looks like a `FuturesUnordered`, so it takes three steps:
//!
//! 1. A call that must wait, with a waker that is not a task's own, leaves that waker at its thread's
//!    [`Post`] until the scheduler next has the thread. It nearly always does.
//! 2. A watcher thread wakes the calls at a post that has gone quiet. A busy task keeps coming to
//!    its post, and is left alone.
//! 3. The task may only have been computing, so one of its calls wakes itself again and again. Such
//!    a task soon returns to the scheduler. A foreign executor never does.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Wake, Waker};
use std::thread;
use std::time::Duration;

use super::lock::Mutex;
use super::scheduler::{defer, is_task_waker};
use super::unwind;

/// The watcher visits each post this often, on the real clock.
const ROUND: Duration = Duration::from_millis(50);

/// A foreign executor may keep polling one call while another is stuck. So a post that never goes
/// quiet is suspected after this many rounds, and again each time that their number doubles.
const MOST_BUSY_ROUNDS: u32 = 32;

/// Far more than the polls that tokio makes between two deliveries of deferred wakes (61 by default).
const POLLS_OF_PROOF: u16 = 4096;

/// One call's part in this.
#[derive(Default)]
pub(crate) struct Lookout {
    /// Above 0 while this call is the one that tests a suspicion.
    polls_of_proof: u16,
}

impl Lookout {
    /// Call this before returning `Pending`. If it gives `false`, the wait is sure to end.
    #[inline]
    pub(crate) fn finds_runtime_blocked(&mut self, waker: &Waker) -> bool {
        !is_task_waker(waker) && POST.try_with(|post| self.look(post, waker)) == Ok(true)
    }

    fn look(&mut self, post: &Arc<Post>, waker: &Waker) -> bool {
        if !post.is_scheduler_absent.load(Relaxed) && !Absence::begin(post) {
            return false;
        }
        let mut waiting = post.waiting.lock();
        match waiting.suspicion {
            Suspicion::Raised => waiting.suspicion = Suspicion::Tested,
            Suspicion::Tested if self.polls_of_proof > 0 => {}
            Suspicion::Proved => {}
            Suspicion::None | Suspicion::Tested => {
                self.polls_of_proof = 0;
                waiting.keep(waker);
                return false;
            }
        }
        self.polls_of_proof += 1;
        if self.polls_of_proof < POLLS_OF_PROOF {
            drop(waiting);
            waker.wake_by_ref();
            return false;
        }
        waiting.suspicion = Suspicion::Proved;
        let others = mem::take(&mut waiting.calls);
        drop(waiting);
        wake_all(others);
        true
    }
}

/// Where a thread shows its waiting calls to the watcher.
#[derive(Default)]
struct Post {
    /// Only the post's own thread changes it.
    is_scheduler_absent: AtomicBool,
    is_watched: AtomicBool,
    waiting: Mutex<Waiting>,
}

thread_local! {
    static POST: Arc<Post> = Arc::default();
}

/// What has happened since the scheduler last had the thread.
#[derive(Default)]
struct Waiting {
    calls: Vec<Waker>,
    /// How many of them were there in the watcher's last round.
    calls_seen: usize,
    rounds: u32,
    suspicion: Suspicion,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Suspicion {
    #[default]
    None,
    /// The next call to be polled tests it.
    Raised,
    /// If the call that tests it ends first, the post goes quiet again, and another call takes over.
    Tested,
    /// Calls need no watcher any more. Each still makes its own proof, which gives its batch the
    /// chance to answer it.
    Proved,
}

impl Waiting {
    fn keep(&mut self, waker: &Waker) {
        if !matches!(self.calls.last(), Some(last) if last.will_wake(waker)) {
            self.calls.push(waker.clone());
        }
    }

    /// The watcher's visit. Returns the calls to wake.
    fn visit(&mut self) -> Vec<Waker> {
        self.rounds = self.rounds.saturating_add(1);
        let is_quiet = mem::replace(&mut self.calls_seen, self.calls.len()) == self.calls.len();
        let is_overdue = self.rounds >= MOST_BUSY_ROUNDS && self.rounds.is_power_of_two();
        if self.calls.is_empty() || !(is_quiet || is_overdue) {
            return Vec::new();
        }
        (self.suspicion, self.calls_seen) = (Suspicion::Raised, 0);
        mem::take(&mut self.calls)
    }
}

fn wake_all(calls: Vec<Waker>) {
    for call in calls {
        // The waker is foreign, and a panic in it must not keep the rest waiting.
        let _ = unwind::catch(|| call.wake());
    }
}

/// The scheduler's absence from one thread. The scheduler owns it, as a deferred waker, and so drops
/// it when it next has the thread, or shuts down.
struct Absence(Arc<Post>);

impl Absence {
    /// `false` if no scheduler runs on this thread.
    fn begin(post: &Arc<Post>) -> bool {
        let absence = Arc::new(Self(Arc::clone(post)));
        defer(&Waker::from(Arc::clone(&absence)));
        let has_scheduler = Arc::strong_count(&absence) > 1;
        if has_scheduler {
            // Under the lock, or the watcher could let go of a post that is thought to be watched.
            let waiting = post.waiting.lock();
            post.is_scheduler_absent.store(true, Relaxed);
            let was_watched = post.is_watched.swap(true, Relaxed);
            drop(waiting);
            if !was_watched {
                watch(post);
            }
        }
        has_scheduler
    }
}

impl Wake for Absence {
    fn wake(self: Arc<Self>) {}
}

impl Drop for Absence {
    fn drop(&mut self) {
        if self.0.is_scheduler_absent.swap(false, Relaxed) {
            // The wakers are dropped after the lock is let go, since they are foreign.
            let _waiting = mem::take(&mut *self.0.waiting.lock());
        }
    }
}

/// The watcher thread runs for as long as this is not empty.
static WATCHED: LazyLock<Mutex<Vec<Arc<Post>>>> = LazyLock::new(Mutex::default);

fn watch(post: &Arc<Post>) {
    let mut watched = WATCHED.lock();
    let watcher = || thread::Builder::new().name("collapse-watch".into());
    if !watched.is_empty() || watcher().spawn(make_rounds).is_ok() {
        watched.push(Arc::clone(post));
    } else {
        // So that the next absence tries again.
        post.is_watched.store(false, Relaxed);
    }
}

fn make_rounds() {
    let mut is_needed = true;
    while is_needed {
        thread::sleep(ROUND);
        let (mut watched, mut suspects) = (WATCHED.lock(), Vec::new());
        watched.retain(|post| {
            let mut waiting = post.waiting.lock();
            let is_absent = post.is_scheduler_absent.load(Relaxed);
            post.is_watched.store(is_absent, Relaxed);
            if is_absent {
                suspects.append(&mut waiting.visit());
            }
            is_absent
        });
        is_needed = !watched.is_empty();
        drop(watched);
        wake_all(suspects);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounds, of the first 100, in which calls are woken, if one comes before each `is_busy` round.
    fn rounds_with_wakes(is_busy: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut waiting = Waiting::default();
        let has_wakes = |round: &u32| {
            if is_busy(*round) {
                waiting.calls.push(Waker::noop().clone());
            }
            !waiting.visit().is_empty()
        };
        (1..=100).filter(has_wakes).collect()
    }

    #[test]
    fn calls_are_woken_after_a_whole_round_in_which_none_came() {
        assert_eq!(rounds_with_wakes(|round| round <= 10), [11]);
    }

    #[test]
    fn a_post_that_never_goes_quiet_is_suspected_late_and_ever_more_rarely() {
        assert_eq!(rounds_with_wakes(|_| true), [32, 64]);
    }
}
