//! Ways to call a collapsed function. Each checks the answer's key, scope and freshness.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use self::Reply::*;
use super::{Answer, Backend, Error, Key, Row};

/// What a caller got, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Batch(u64),
    /// The value of its own run of the body.
    Body(u64),
    /// The value of another caller's run of the body.
    Shared(u64),
    /// The value of a query that began before the call did.
    Stale(u64),
    Failed(u64),
    Panicked(u64),
}

pub type Call = BoxFuture<'static, Reply>;

pub trait Function: Copy + Send + 'static {
    fn call(self, backend: Arc<Backend>, key: Key) -> BoxFuture<'static, Answer>;
}

impl<F, Fut> Function for F
where
    F: Fn(Arc<Backend>, Key) -> Fut + Copy + Send + 'static,
    Fut: Future<Output = Answer> + Send + 'static,
{
    fn call(self, backend: Arc<Backend>, key: Key) -> BoxFuture<'static, Answer> {
        self(backend, key).boxed()
    }
}

impl Backend {
    /// A call that begins when it is first polled. It panics on another caller's row or error.
    pub fn call(self: &Arc<Self>, function: impl Function, id: u32) -> Call {
        let backend = Arc::clone(self);
        Box::pin(async move {
            let call = backend.calls.fetch_add(1, SeqCst) + 1;
            let mut key = backend.key(id);
            key.call = call;
            let answer = AssertUnwindSafe(function.call(Arc::clone(&backend), key));
            let reply = match answer.catch_unwind().await {
                Ok(Ok(row)) => backend.classify(&row, id, call),
                Ok(Err(Error(failed))) if failed == Some(call) => Failed,
                Ok(Err(error)) => panic!("call {call} got {error:?}"),
                Err(_) => Panicked,
            };
            reply(backend.now())
        })
    }

    fn classify(&self, row: &Row, id: u32, call: usize) -> fn(u64) -> Reply {
        assert_eq!(row.key.id, id, "another key's row");
        assert!(Arc::ptr_eq(&row.key.token, &self.token), "another scope's");
        match row.is_from_body {
            _ if row.version < call => Stale,
            false => Batch,
            true if row.key.call == call => Body,
            true => Shared,
        }
    }

    /// Calls at time `at`, in a task of its own.
    pub fn spawn(self: &Arc<Self>, function: impl Function, at: u64, id: u32) -> JoinHandle<Reply> {
        let (time, call) = (self.until(at), self.call(function, id));
        tokio::spawn(time.then(|()| call))
    }

    /// Calls for each `(time, id)`, each in a task of its own.
    pub async fn run(
        self: &Arc<Self>,
        function: impl Function,
        calls: &[(u64, u32)],
    ) -> Vec<Reply> {
        replies(calls.iter().map(|&(at, id)| self.spawn(function, at, id))).await
    }

    /// Calls for all `ids` now, in the current task.
    pub async fn join(
        self: &Arc<Self>,
        function: impl Function,
        ids: impl IntoIterator<Item = u32>,
    ) -> Vec<Reply> {
        within_an_hour(join_all(ids.into_iter().map(|id| self.call(function, id)))).await
    }
}

pub async fn replies<T>(tasks: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let ended = within_an_hour(join_all(tasks)).await;
    ended.into_iter().map(Result::unwrap).collect()
}

/// On a paused clock this turns a hang into a failure. It does not poll `future` a last time,
/// which would make up for a lost wake.
pub async fn within_an_hour<T>(future: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        () = sleep(Duration::from_secs(3600)) => panic!("a caller hangs"),
        output = future => output,
    }
}

/// Polls `call` this many times, then leaves it alone. A lone call joins a batch in its first poll
/// and starts it in the second.
pub async fn stalled_after(polls: usize, mut call: Call) -> Call {
    for _ in 0..polls {
        assert!(futures::poll!(&mut call).is_pending());
    }
    call
}
