//! A backend with a connection pool and 1 ms queries.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use collapse_runtime::request_collapser;
use tokio::sync::{Semaphore, oneshot};

use super::{Backend, Tally};

const QUERY_TIME: Duration = Duration::from_millis(1);

pub struct Pooled {
    pub connections: Semaphore,
    /// A thread plays the server. tokio's timer would round a query up to as much as 2 ms, and end
    /// all those of one tick together.
    server: mpsc::Sender<(Instant, oneshot::Sender<()>)>,
    queries: AtomicU64,
    tally: Tally,
}

impl Pooled {
    pub fn new(connections: usize) -> Self {
        let (server, queries) = mpsc::channel::<(Instant, oneshot::Sender<()>)>();
        thread::spawn(move || {
            for (sent, reply) in queries {
                thread::sleep(QUERY_TIME.saturating_sub(sent.elapsed()));
                reply.send(()).ok();
            }
        });
        Self {
            connections: Semaphore::new(connections),
            server,
            queries: AtomicU64::new(0),
            tally: Tally::default(),
        }
    }

    /// Of one key or many, counted when they ask for a connection.
    pub fn queries(&self) -> u64 {
        self.queries.load(Relaxed)
    }
}

impl Backend for Pooled {
    type Key = u64;
    type Row = u64;

    fn key(id: u64) -> u64 {
        id
    }

    fn row(key: &u64) -> u64 {
        !key
    }

    fn id(row: &u64) -> u64 {
        !row
    }

    fn tally(&self) -> &Tally {
        &self.tally
    }

    async fn round_trip(&self) {
        self.queries.fetch_add(1, Relaxed);
        let _connection = self.connections.acquire().await;
        let (reply, replied) = oneshot::channel();
        self.server.send((Instant::now(), reply)).ok();
        replied.await.expect("the server outlives the pool");
    }

    #[request_collapser(batch = "many")]
    async fn collapsed(&self, key: u64) -> Option<u64> {
        self.fall_back(key).await
    }
}
