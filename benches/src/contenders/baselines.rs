//! What can be had without a library.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;

use super::{Gather, Loader, Setup};
use crate::backend::Backend;

pub struct Direct<B>(pub Arc<B>);

impl<B: Backend> Loader<B> for Direct<B> {
    fn load(&self, key: B::Key) -> impl Future<Output = Option<B::Row>> + Send {
        self.0.one(key)
    }
}

pub struct Floor<B>(pub Arc<B>);

impl<B: Backend> Loader<B> for Floor<B> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        let mut has_waited = false;
        poll_fn(|context| {
            if mem::replace(&mut has_waited, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        self.0.one(key).await
    }
}

pub struct Worker<B: Backend>(mpsc::UnboundedSender<(B::Key, oneshot::Sender<B::Row>)>);

/// Written for speed: an unbounded channel, a fast hasher, reused buffers, one batch at a time, and
/// no time-out or fallback.
pub fn worker<B: Backend>(backend: &Arc<B>, setup: Setup) -> Worker<B> {
    let backend = Arc::clone(backend);
    let batch_size = setup.batch_size.unwrap_or(500);
    let (sender, mut queue) = mpsc::unbounded_channel();
    let worker = Worker::<B>(sender);
    tokio::spawn(async move {
        let mut calls = Vec::new();
        let mut distinct = foldhash::HashSet::default();
        let mut keys = Vec::new();
        while queue.recv_many(&mut calls, batch_size).await > 0 {
            if setup.gather == Gather::Yields(1) && calls.len() < batch_size {
                yield_now().await;
                let room = batch_size - calls.len();
                if !queue.is_empty() {
                    queue.recv_many(&mut calls, room).await;
                }
            }
            distinct.extend(calls.iter().map(|(key, _)| key.clone()));
            keys.extend(distinct.drain());
            let rows = backend.many(&keys).await;
            keys.clear();
            for (key, reply) in calls.drain(..) {
                if let Some(row) = rows.get(&key) {
                    reply.send(row.clone()).ok();
                }
            }
        }
    });
    worker
}

impl<B: Backend> Loader<B> for Worker<B> {
    async fn load(&self, key: B::Key) -> Option<B::Row> {
        let (reply, answer) = oneshot::channel();
        self.0.send((key, reply)).ok()?;
        answer.await.ok()
    }
}
