//! What every test backend is made of: queries that are logged, and then do as they are told.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{advance, sleep};

use self::Act::*;

/// What one query does, and after how many milliseconds.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Succeed(u64),
    Fail(u64),
    Panic(u64),
    Hang,
}

/// The last act is repeated. With none, every query succeeds at once.
pub fn nth_act(acts: &[Act], nth: usize) -> Act {
    let act = acts.get(nth).or(acts.last());
    act.copied().unwrap_or(Succeed(0))
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Stands for computing, on a paused clock: time passes, and nothing else runs.
pub fn work_for(time: Duration) {
    let _yields = advance(time).now_or_never();
}

/// The queries of one kind. `Asked` is whatever the backend notes about each.
#[derive(Debug)]
pub struct Script<Asked> {
    acts: Mutex<Vec<Act>>,
    log: Mutex<Vec<Entry<Asked>>>,
}

#[derive(Debug)]
struct Entry<Asked> {
    asked: Asked,
    act: Act,
    /// Has a second owner while the query runs.
    running: Arc<()>,
}

/// A query that has been logged, and counts as running until it is dropped.
#[must_use]
pub struct Query {
    act: Act,
    _running: Arc<()>,
}

impl<Asked> Script<Asked> {
    pub const fn new(acts: Vec<Act>) -> Self {
        Self {
            acts: Mutex::new(acts),
            log: Mutex::new(Vec::new()),
        }
    }

    /// Every query from now on does this.
    pub fn switch_to(&self, act: Act) {
        *self.acts.lock().unwrap() = vec![act];
    }

    pub fn begin(&self, asked: Asked) -> Query {
        let mut log = self.log.lock().unwrap();
        let (act, running) = (
            nth_act(&self.acts.lock().unwrap(), log.len()),
            Arc::default(),
        );
        let _running = Arc::clone(&running);
        log.push(Entry {
            asked,
            act,
            running,
        });
        Query { act, _running }
    }

    /// What `pick` takes from each query, in the order in which they began.
    pub fn log<T>(&self, pick: impl Fn(&Asked, Act) -> Option<T>) -> Vec<T> {
        let log = self.log.lock().unwrap();
        log.iter()
            .filter_map(|it| pick(&it.asked, it.act))
            .collect()
    }

    /// What was asked since this was last called.
    pub fn take(&self) -> Vec<Asked> {
        let mut log = self.log.lock().unwrap();
        log.drain(..).map(|entry| entry.asked).collect()
    }

    /// The queries that have neither ended nor been dropped.
    pub fn running(&self) -> usize {
        let is_running = |entry: &&Entry<Asked>| Arc::strong_count(&entry.running) > 1;
        self.log.lock().unwrap().iter().filter(is_running).count()
    }
}

impl<Asked> Default for Script<Asked> {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Query {
    /// Gives `value` or `error`, or panics, or never ends.
    pub async fn perform<V, E>(self, value: V, error: E) -> Result<V, E> {
        match self.act {
            Succeed(0) | Fail(0) | Panic(0) => {}
            Succeed(delay) | Fail(delay) | Panic(delay) => sleep(ms(delay)).await,
            Hang => pending().await,
        }
        match self.act {
            Fail(_) => Err(error),
            // Past the panic hook, which would print it.
            Panic(_) => resume_unwind(Box::new("a bug")),
            _ => Ok(value),
        }
    }
}
