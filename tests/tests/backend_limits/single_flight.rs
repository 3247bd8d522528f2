//! `single_flight`: equal calls share a run of the body.

use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use collapse_runtime::{request, request_collapser, request_scope, stats};
use futures::future::join_all;
use futures::{FutureExt, poll};
use tokio::time::{Instant, sleep, timeout};

use crate::api::ms;

/// A service with no batch call. A reply is the number of its request, from 1.
struct Service {
    started: Instant,
    /// How long each request takes. The last stands for all later ones.
    latencies_ms: Vec<u64>,
    /// When each request was made.
    requests_ms: Mutex<Vec<u128>>,
}

#[derive(Debug, PartialEq)]
struct Unique(String);

impl Service {
    fn new(latencies_ms: &[u64]) -> Self {
        Self {
            started: Instant::now(),
            latencies_ms: latencies_ms.to_vec(),
            requests_ms: Mutex::default(),
        }
    }

    fn requests(&self) -> Vec<u128> {
        self.requests_ms.lock().unwrap().clone()
    }

    async fn request(&self, key: &str) -> Result<usize, String> {
        let now = self.started.elapsed().as_millis();
        self.requests_ms.lock().unwrap().push(now);
        let number = self.requests().len();
        sleep(ms(
            self.latencies_ms[number.min(self.latencies_ms.len()) - 1]
        ))
        .await;
        match key {
            "503" => Err(format!("unavailable {number}")),
            "panic" => panic!("the client has a bug"),
            _ => Ok(number),
        }
    }

    #[request_collapser(single_flight)]
    async fn fresh(&self, key: &str) -> Result<usize, String> {
        self.request(key).await
    }

    #[request_collapser(single_flight, share_in_flight)]
    async fn shared(&self, key: &str) -> Result<usize, String> {
        self.request(key).await
    }
}

async fn after<T>(delay_ms: u64, call: impl Future<Output = T>) -> T {
    sleep(ms(delay_ms)).await;
    call.await
}

#[tokio::test(start_paused = true)]
async fn a_hundred_callers_send_one_request_or_two_however_it_goes() {
    for (key, latency_ms, second_at) in [("ok", 200, 200), ("ok", 1500, 501), ("503", 200, 200)] {
        let reply = |number| match key {
            "503" => Err(format!("unavailable {number}")),
            _ => Ok(number),
        };
        let service = Service::new(&[latency_ms]);
        let replies = join_all((0..100).map(|at| after(at, service.shared(key)))).await;
        assert_eq!(replies, vec![reply(1); 100]);
        assert_eq!(service.requests(), [0]);

        let service = Service::new(&[latency_ms]);
        let replies = join_all((0..100).map(|at| after(at, service.fresh(key)))).await;
        assert_eq!(
            (&replies[0], &replies[1..]),
            (&reply(1), &*vec![reply(2); 99])
        );
        assert_eq!(service.requests(), [0, second_at]);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_ready_together_share_but_not_across_keys_or_instances() {
    let (east, west) = (Service::new(&[10]), Service::new(&[10]));
    let replies = tokio::try_join!(
        east.fresh("a"),
        east.fresh("b"),
        east.fresh("a"),
        west.fresh("a")
    );
    let (a, b, again, _) = replies.unwrap();
    assert!(a == again && a != b);
    assert_eq!((east.requests(), west.requests()), (vec![0, 0], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_run_older_than_the_wait_is_not_joined_and_a_later_one_answers_its_followers() {
    let service = Service::new(&[2000, 10]);
    let replies = join_all([0, 499, 500].map(|at| after(at, service.shared("a")))).await;
    assert_eq!(replies, [Ok(1), Ok(2), Ok(2)]);
    assert_eq!(service.requests(), [0, 500]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_hangs_is_joined_by_one_more() {
    let service = Service::new(&[60_000, 10]);
    let replies = join_all([(); 4].map(|()| service.shared("a"))).await;
    assert_eq!(replies, [Ok(1), Ok(2), Ok(2), Ok(2)]);
    assert_eq!(service.requests(), [0, 5000]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_leader_is_replaced_at_once_also_if_its_successor_is_dropped() {
    let service = Service::new(&[100]);
    let impatient = || timeout(ms(30), service.shared("a"));
    let (first, a, b, last) = tokio::join!(
        impatient(),
        service.shared("a"),
        service.shared("a"),
        impatient()
    );
    assert!(first.is_err() && last.is_err());
    assert!(a.is_ok() && a == b);
    assert_eq!(service.started.elapsed(), ms(130));
}

#[tokio::test(start_paused = true)]
async fn callers_that_stall_strand_nobody() {
    let service = Service::new(&[10]);
    let [mut leader, mut patient, mut nominee] = [(); 3].map(|()| service.shared("a").boxed());
    for call in [&mut leader, &mut patient, &mut nominee] {
        assert!(call.now_or_never().is_none());
    }
    assert_eq!(patient.await, Ok(2));
    assert_eq!(service.requests(), [0, 375]);
    assert_eq!((leader.await, nominee.await), (Ok(1), Ok(2)));

    // This one stalls before its body has started.
    let mut leader = pin!(service.fresh("b"));
    assert!(poll!(&mut leader).is_pending());
    assert_eq!(service.fresh("b").await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn an_error_that_is_not_clone_is_shared_only_through_on_error() {
    #[request_collapser(single_flight, context(service))]
    async fn plain(service: &Service, key: &str) -> Result<usize, Unique> {
        service.request(key).await.map_err(Unique)
    }

    #[request_collapser(
        single_flight, context(service), on_error = |error| Unique(format!("{key}: {}", error.0))
    )]
    async fn copied(service: &Service, key: String) -> Result<usize, Unique> {
        service.request(&key).await.map_err(Unique)
    }

    let service = Service::new(&[10]);
    let replies = join_all([(); 3].map(|()| plain(&service, "503"))).await;
    assert!(replies.iter().all(Result::is_err));
    assert_eq!(service.requests(), [0, 10, 10]);

    let replies = join_all([(); 3].map(|()| copied(&service, "503".to_owned()))).await;
    let errors = ["unavailable 4", "503: unavailable 4", "503: unavailable 4"];
    assert_eq!(replies, errors.map(|error| Err(Unique(error.to_owned()))));
}

#[tokio::test(start_paused = true)]
async fn after_a_panic_each_follower_runs_its_own_body_at_once() {
    let service = Arc::new(Service::new(&[10]));
    let tasks = [(); 3].map(|()| Arc::clone(&service));
    let tasks = tasks.map(|service| tokio::spawn(async move { service.shared("panic").await }));
    assert!(join_all(tasks).await.iter().all(Result::is_err));
    assert_eq!(service.requests(), [0, 10, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_calls_its_own_key_does_not_wait_for_itself() {
    static IS_RETRY: AtomicU32 = AtomicU32::new(0);

    #[request_collapser(single_flight, share_in_flight)]
    async fn retrying(id: u32) -> u32 {
        match IS_RETRY.swap(1, Relaxed) {
            0 => Box::pin(retrying(id)).await,
            _ => id,
        }
    }

    assert_eq!(retrying(7).now_or_never(), Some(7));
}

#[tokio::test(start_paused = true)]
async fn the_options_of_reads_and_the_stats_hold() {
    #[request_collapser(
        single_flight, context(service), scope = global, request_cache, when = key != "own",
        name = "cached_flight"
    )]
    async fn get(service: &Service, key: &str) -> Option<usize> {
        service.request(key).await.ok()
    }

    let service = Service::new(&[10]);
    let twice = || request_scope(async { [get(&service, "a").await, get(&service, "a").await] });
    assert_eq!(tokio::join!(twice(), twice()), ([Some(1); 2], [Some(1); 2]));
    let (a, b) = tokio::join!(get(&service, "own"), get(&service, "own"));
    assert_ne!(a, b);
    request_scope(async {
        request::prime(get(&service, "a"), None);
        assert_eq!(get(&service, "a").await, None);
    })
    .await;
    assert_eq!(service.requests().len(), 3);
    let stats = stats::function("cached_flight").unwrap();
    assert_eq!(
        (stats.calls, stats.merged_calls, stats.cache_hits),
        (5, 1, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_generic_trait_method_with_no_key_and_an_error_that_is_not_send_is_merged() {
    #[async_trait::async_trait]
    trait Tokens<T> {
        async fn token(&self) -> Result<T, Box<dyn std::error::Error>>;
    }

    #[async_trait::async_trait]
    impl<T: From<usize> + Clone + Send + Sync + 'static> Tokens<T> for Service {
        #[request_collapser(single_flight)]
        async fn token(&self) -> Result<T, Box<dyn std::error::Error>> {
            Ok(self.request("token").await?.into())
        }
    }

    let service = Service::new(&[10]);
    let tokens: (usize, usize) = tokio::try_join!(service.token(), service.token()).unwrap();
    assert_eq!((tokens, service.requests()), ((1, 1), vec![0]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_many_threads_each_answer_is_fresh_and_nothing_is_kept() {
    static VERSION: AtomicU32 = AtomicU32::new(0);

    #[request_collapser(single_flight, max_wait_ms = 600_000)]
    async fn read(_key: Arc<u8>) -> u32 {
        let version = VERSION.load(Relaxed);
        tokio::task::yield_now().await;
        version
    }

    let key = Arc::new(0);
    let client = |seed| {
        let (key, mut random) = (Arc::clone(&key), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            for _ in 0..2000 {
                let written = VERSION.fetch_add(1, Relaxed) + 1;
                let mut call = pin!(read(Arc::clone(&key)));
                match random.u8(..4) {
                    0 => drop(poll!(call)),
                    _ => assert!((&mut call).await >= written),
                }
            }
        })
    };
    // A lost wake would wait for a timer, which is set for minutes from now.
    let clients = timeout(ms(60_000), join_all((0..16).map(client))).await;
    assert!(clients.unwrap().iter().all(Result::is_ok));
    assert_eq!(Arc::strong_count(&key), 1);
}
