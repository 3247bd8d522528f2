//! Panics in the user's `Hash`, `Eq`, `Clone`, `Drop` and closures strand nobody.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::panic::resume_unwind;
use std::sync::Arc;

use collapse_runtime::{request_collapser, stats};
use futures::future::join_all;
use tokio::time::{Instant, sleep};

use crate::backend::{ms, within_an_hour};

thread_local! {
    /// How many more times the user's code runs before it panics, once.
    static FUSE: Cell<Option<u32>> = const { Cell::new(None) };
}

fn tick() {
    if FUSE.replace(FUSE.get().and_then(|left| left.checked_sub(1))) == Some(0) {
        resume_unwind(Box::new("the fuse burnt down"));
    }
}

/// The key, the scope and the value. The `Arc` counts those alive.
struct Touchy(u32, Arc<()>);

impl Hash for Touchy {
    fn hash<H: Hasher>(&self, state: &mut H) {
        tick();
        self.0.hash(state);
    }
}

impl PartialEq for Touchy {
    fn eq(&self, other: &Self) -> bool {
        tick();
        self.0 == other.0
    }
}

impl Eq for Touchy {}

impl Clone for Touchy {
    fn clone(&self) -> Self {
        tick();
        Self(self.0, Arc::clone(&self.1))
    }
}

impl Drop for Touchy {
    fn drop(&mut self) {
        tick();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Mode {
    Succeed,
    Fail,
    Hang,
}

#[request_collapser(
    batch = "echo_all",
    key = key,
    row_key = |row| { tick(); row.clone() },
    partition_by = tick(),
    max_batch_size = 2,
    max_concurrent_batches = 1,
    name = "touchy"
)]
async fn echo(_scope: &Touchy, _mode: Mode, key: Touchy) -> Touchy {
    sleep(ms(1)).await;
    key
}

async fn echo_all(_scope: &Touchy, mode: Mode, keys: &[Touchy]) -> Result<Vec<Touchy>, String> {
    let rows = keys.to_vec();
    sleep(ms(if mode == Mode::Hang { 10_000 } else { 10 })).await;
    (mode == Mode::Succeed)
        .then_some(rows)
        .ok_or("failed".into())
}

/// The number of callers that panicked, and how long they all took.
async fn round(mode: Mode) -> (usize, u128) {
    let (start, alive) = (Instant::now(), Arc::new(()));
    let call = |id| {
        // Only scopes are counted: Rust leaks a return value when a local's `Drop` panics. Every
        // batch holds its scope.
        let (scope, key) = (Touchy(0, alive.clone()), Touchy(id, Arc::default()));
        tokio::spawn(async move { echo(&scope, mode, key).await.0 == id })
    };
    let ended = within_an_hour(join_all([1, 1, 2, 3, 3, 4, 4, 5].map(call))).await;
    assert!(ended.iter().flatten().all(|is_own_answer| *is_own_answer));
    assert_eq!(Arc::strong_count(&alive), 1, "a scope is still held");
    assert_eq!(stats::function("touchy").unwrap().queue_depth, 0);
    let panicked = ended.iter().filter(|ended| ended.is_err()).count();
    (panicked, start.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn a_panic_anywhere_in_the_users_code_costs_at_most_one_caller() {
    for (mode, limit) in [(Mode::Succeed, 40), (Mode::Fail, 42), (Mode::Hang, 502)] {
        for ticks in 0.. {
            FUSE.set(Some(ticks));
            let (panicked, took) = round(mode).await;
            assert!(
                panicked <= 1 && took <= limit,
                "{mode:?} at {ticks}: {panicked} in {took} ms"
            );
            if FUSE.take().is_some() {
                assert!(ticks > 50, "only {ticks} places were tried");
                break;
            }
            assert_eq!(
                round(Mode::Succeed).await,
                (0, 30),
                "after {mode:?} at {ticks}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_on_error_reaches_only_the_caller_that_ran_it() {
    #[request_collapser(batch = "refuse", on_error = |error| { tick(); error.len() })]
    async fn refused(id: u32) -> Result<u32, usize> {
        Ok(id)
    }
    async fn refuse(_ids: &[u32]) -> Result<Vec<(u32, u32)>, String> {
        Err("no".into())
    }
    FUSE.set(Some(0));
    let ended = within_an_hour(join_all([1, 2, 3].map(|id| tokio::spawn(refused(id))))).await;
    assert_eq!(
        Vec::from_iter(ended.into_iter().flatten()),
        [Err(2), Err(2)]
    );
}
