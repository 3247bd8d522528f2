//! Batches get smaller by themselves where that keeps a quick backend and the service busy at once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::request_collapser;
use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::backend::{ms, work_for};

const CLIENTS: usize = 400;
/// What the service does with an answer. For all clients that is 0.8 ms.
const WORK: Duration = Duration::from_micros(2);

/// By the number of keys, and the time since the store was made.
type QueryTime = fn(u32, Duration) -> Duration;

struct Store {
    made: Instant,
    connections: Semaphore,
    query_time: Mutex<QueryTime>,
    batch_sizes: Mutex<Vec<usize>>,
    bodies: AtomicUsize,
}

#[derive(Clone, Copy)]
enum Way {
    Defaults,
    WrittenSize,
}

impl Store {
    fn new(connections: usize, query_time: QueryTime) -> Arc<Self> {
        Arc::new(Self {
            made: Instant::now(),
            connections: Semaphore::new(connections),
            query_time: Mutex::new(query_time),
            batch_sizes: Mutex::default(),
            bodies: AtomicUsize::new(0),
        })
    }

    #[request_collapser(batch = "many")]
    async fn on_defaults(&self, id: usize) -> usize {
        self.bodies.fetch_add(1, Relaxed);
        id
    }

    #[request_collapser(batch = "many", max_batch_size = 500)]
    async fn with_written_size(&self, id: usize) -> usize {
        self.bodies.fetch_add(1, Relaxed);
        id
    }

    async fn many(&self, ids: &[usize]) -> HashMap<usize, usize> {
        self.batch_sizes.lock().unwrap().push(ids.len());
        let _connection = self.connections.acquire().await;
        let query_time = *self.query_time.lock().unwrap();
        sleep(query_time(ids.len() as u32, self.made.elapsed())).await;
        ids.iter().map(|id| (*id, *id)).collect()
    }

    /// Each client makes `calls`, one after another. Gives the milliseconds, and the batches' sizes.
    async fn serve(self: &Arc<Self>, way: Way, calls: usize) -> (f64, Vec<usize>) {
        let client = |id| {
            let store = Arc::clone(self);
            tokio::spawn(async move {
                for _ in 0..calls {
                    let answer = match way {
                        Way::Defaults => store.on_defaults(id).await,
                        Way::WrittenSize => store.with_written_size(id).await,
                    };
                    assert_eq!(answer, id);
                    work_for(WORK);
                }
            })
        };
        let began = Instant::now();
        let clients = join_all((0..CLIENTS).map(client)).await;
        assert!(clients.iter().all(Result::is_ok));
        assert_eq!(self.bodies.load(Relaxed), 0);
        let sizes = std::mem::take(&mut *self.batch_sizes.lock().unwrap());
        (began.elapsed().as_secs_f64() * 1e3, sizes)
    }
}

fn by_the_key(keys: u32, _: Duration) -> Duration {
    Duration::from_micros(5) * keys
}

#[tokio::test(start_paused = true)]
async fn a_quick_backend_gets_smaller_batches_unless_a_size_is_written() {
    let store = Store::new(8, by_the_key);
    let (whole, sizes) = store.serve(Way::WrittenSize, 60).await;
    assert_eq!(sizes, [CLIENTS; 60]);
    let (overlapped, sizes) = store.serve(Way::Defaults, 60).await;
    assert_eq!(sizes[..5], [CLIENTS; 5]);
    assert!(
        sizes[5..].iter().all(|size| *size <= CLIENTS / 3),
        "{sizes:?}"
    );
    assert!(overlapped < 0.75 * whole, "{overlapped} ms, {whole} ms");
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_runs_one_query_at_a_time_is_tried_ever_more_rarely() {
    let store = Store::new(1, |_, _| ms(2));
    let (whole, _) = store.serve(Way::WrittenSize, 600).await;
    let (tried, sizes) = store.serve(Way::Defaults, 600).await;
    let small = |sizes: &[usize]| sizes.iter().filter(|size| **size < CLIENTS).count();
    let (early, late) = sizes.split_at(sizes.len() / 2);
    assert!(small(early) > 2 * small(late), "{sizes:?}");
    assert!(tried < 1.1 * whole, "{tried} ms, {whole} ms");
}

/// The store answers every 3 ms, whatever the batches' size.
#[tokio::test(start_paused = true)]
async fn smaller_batches_that_serve_no_more_calls_are_given_up() {
    let until_its_next_reply = |_, age: Duration| ms(age.as_millis() as u64 / 3 * 3 + 3) - age;
    let (_, sizes) = Store::new(8, until_its_next_reply)
        .serve(Way::Defaults, 600)
        .await;
    let whole = sizes.iter().filter(|size| **size == CLIENTS).count();
    assert!((300..590).contains(&whole), "{sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_backend_gets_no_more_queries() {
    let (_, sizes) = Store::new(8, |_, _| ms(10)).serve(Way::Defaults, 30).await;
    assert_eq!(sizes, [CLIENTS; 30]);
}

#[tokio::test(start_paused = true)]
async fn batches_are_whole_again_once_the_backend_is_slow() {
    let store = Store::new(8, by_the_key);
    let (_, sizes) = store.serve(Way::Defaults, 20).await;
    assert!(sizes.len() > 40);
    *store.query_time.lock().unwrap() = |_, _| ms(50);
    let (_, sizes) = store.serve(Way::Defaults, 10).await;
    assert_eq!(sizes[sizes.len() - 5..], [CLIENTS; 5], "{sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn bursts_are_one_batch_each_even_after_heavy_load() {
    let store = Store::new(8, by_the_key);
    let (_, sizes) = store.serve(Way::Defaults, 20).await;
    assert!(sizes.len() > 40);
    for _ in 0..10 {
        sleep(ms(20)).await;
        assert_eq!(store.serve(Way::Defaults, 3).await.1, [CLIENTS; 3]);
    }
}
