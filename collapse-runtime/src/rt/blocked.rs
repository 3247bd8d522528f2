//! Finding out that a foreign `block_on` has taken the thread away from tokio's scheduler.
//!
//! A call there would wait for ever: for a timer, or for another caller, that only this thread can
//! run. From inside, a foreign executor looks like a `FuturesUnordered`, so it takes three steps:
//!
//! 1. A call that must wait, with a waker that is not a task's own, leaves that waker with its
//!    thread's [`Absence`], which ends when the scheduler next has the thread. It nearly always does.
//! 2. A watcher thread, which runs only while there are absences, wakes the calls of a long one.
//! 3. The task may only be busy, so such a call wakes itself again and again. A busy task soon
//!    returns to the scheduler, which ends the absence. A foreign executor never does.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, LazyLock, Weak};
use std::task::{Wake, Waker};
use std::thread;
use std::time::Duration;

use super::lock::Mutex;
use super::scheduler::{defer, is_task_waker};
use super::unwind;

/// An absence is long once the watcher has seen it twice, this far apart on the real clock.
const ROUND: Duration = Duration::from_millis(50);

/// Far more than the polls that tokio makes between two deliveries of deferred wakes (61 by default).
const POLLS_OF_PROOF: u16 = 4096;

/// Few enough to be polled within a round. Waking all the calls of a task that is only busy would
/// keep it busy for long enough to have them all woken again.
const WAKES_IN_A_ROUND: usize = 128;

/// One call's part in this.
#[derive(Default)]
pub(crate) struct Lookout {
    polls_in_long_absence: u16,
}

impl Lookout {
    /// Call this before returning `Pending`. If it gives `false`, the wait is sure to end.
    #[inline]
    pub(crate) fn finds_runtime_blocked(&mut self, waker: &Waker) -> bool {
        !is_task_waker(waker) && self.look(waker)
    }

    fn look(&mut self, waker: &Waker) -> bool {
        let long = Absence::of_this_thread().filter(|absence| !absence.keep_unless_long(waker));
        let Some(absence) = long else {
            self.polls_in_long_absence = 0;
            return false;
        };
        self.polls_in_long_absence += 1;
        let is_blocked = self.polls_in_long_absence == POLLS_OF_PROOF;
        match is_blocked {
            true => absence.wake_latest(usize::MAX),
            false => waker.wake_by_ref(),
        }
        is_blocked
    }
}

/// The scheduler's absence from one thread. The scheduler owns it, as a deferred waker, and so ends
/// it by delivering that wake, or by shutting down.
#[derive(Default)]
struct Absence(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    calls: Vec<Waker>,
    times_seen: u8,
    /// The watcher may hold an absence for a moment after the scheduler has let go of it.
    has_ended: bool,
}

impl Waiting {
    fn is_long(&self) -> bool {
        self.times_seen >= 2
    }
}

impl Wake for Absence {
    fn wake(self: Arc<Self>) {
        self.0.lock().has_ended = true;
    }
}

/// Where a thread shows its current absence to the watcher.
type Post = Mutex<Weak<Absence>>;

thread_local! {
    static POST: RefCell<Option<Arc<Post>>> = const { RefCell::new(None) };
}

impl Absence {
    /// `None` if no scheduler runs on this thread.
    fn of_this_thread() -> Option<Arc<Self>> {
        let post = POST.try_with(|post| post.borrow().clone()).ok()?;
        let shown = post.as_ref().and_then(|post| post.lock().upgrade());
        if let Some(absence) = shown.filter(|absence| !absence.0.lock().has_ended) {
            return Some(absence);
        }
        let absence = Arc::new(Self::default());
        defer(&Waker::from(Arc::clone(&absence)));
        if Arc::strong_count(&absence) == 1 {
            return None;
        }
        let post = post.unwrap_or_default();
        *post.lock() = Arc::downgrade(&absence);
        // The watcher lets go of a post that it finds empty.
        if Arc::weak_count(&post) == 0 {
            Watcher::watch(&post);
        }
        POST.set(Some(post));
        Some(absence)
    }

    fn keep_unless_long(&self, waker: &Waker) -> bool {
        let mut waiting = self.0.lock();
        let is_kept = waiting.calls.last().is_some_and(|it| it.will_wake(waker));
        if !is_kept && !waiting.is_long() {
            waiting.calls.push(waker.clone());
        }
        !waiting.is_long()
    }

    fn note_seen(&self) {
        let mut waiting = self.0.lock();
        waiting.times_seen = waiting.times_seen.saturating_add(1);
        let is_long = waiting.is_long();
        drop(waiting);
        if is_long {
            self.wake_latest(WAKES_IN_A_ROUND);
        }
    }

    /// The latest calls are those inside the foreign executor, if there is one.
    fn wake_latest(&self, most: usize) {
        let mut waiting = self.0.lock();
        let first = waiting.calls.len().saturating_sub(most);
        let calls = waiting.calls.split_off(first);
        drop(waiting);
        for call in calls {
            // The waker is foreign, and a panic in it must not end the watch for the rest.
            let _ = unwind::catch(|| call.wake());
        }
    }
}

#[derive(Default)]
struct Watcher {
    posts: Vec<Weak<Post>>,
    is_running: bool,
}

static WATCHER: LazyLock<Mutex<Watcher>> = LazyLock::new(Mutex::default);

impl Watcher {
    fn watch(post: &Arc<Post>) {
        let mut watcher = WATCHER.lock();
        if !watcher.is_running {
            let thread = thread::Builder::new().name("collapse-watch".into());
            watcher.is_running = thread.spawn(Self::run).is_ok();
        }
        // If no thread could be started, the post stays unwatched, and its next absence tries again.
        if watcher.is_running {
            watcher.posts.push(Arc::downgrade(post));
        }
    }

    fn run() {
        let mut is_running = true;
        while is_running {
            thread::sleep(ROUND);
            let mut watcher = WATCHER.lock();
            let mut absences = Vec::new();
            for watched in mem::take(&mut watcher.posts) {
                let Some(post) = watched.upgrade() else {
                    continue;
                };
                // Let go under the post's lock, or its thread could fill it and think it watched.
                let shown = post.lock();
                match shown.upgrade() {
                    Some(absence) => {
                        absences.push(absence);
                        watcher.posts.push(watched);
                    }
                    None => drop(watched),
                }
            }
            is_running = !watcher.posts.is_empty();
            watcher.is_running = is_running;
            drop(watcher);
            absences.iter().for_each(|it| it.note_seen());
        }
    }
}
