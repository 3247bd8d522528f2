//! `spawn`: a batch is sent once, whoever leaves.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};

use collapse_runtime::request_collapser;
use collapse_tests::backend::Act::{Fail, Hang, Panic, Succeed};
use futures::poll;
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::{Instant, advance, sleep, timeout};

use crate::api::{Api, answers, measuring, ms};

#[tokio::test(start_paused = true)]
async fn a_client_that_hangs_up_restarts_nothing() {
    measuring!(len(text), spawn, max_batch_size = 100, max_wait_ms = 30_000);
    let texts = Vec::from_iter((100..200).map(|n| n.to_string())).join(" ");
    for leaver in [0, 99] {
        let (api, start) = (Api::new(Succeed(2000)), Instant::now());
        let mut clients = api.clients(&texts, len);
        sleep(ms(1900)).await;
        clients.remove(leaver).abort();
        assert_eq!(answers(clients).await, vec![Ok(3); 99]);
        assert_eq!(start.elapsed(), ms(2000));
        assert_eq!(api.batches.take(), [texts.as_str()]);
        assert!(api.bodies.take().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_stalls_restarts_nothing() {
    measuring!(len(text), spawn);
    let (api, start) = (Api::new(Succeed(100)), Instant::now());
    let mut calls = ["a", "bb"].map(|text| Box::pin(len(api.clone(), text.into())));
    for _ in 0..3 {
        for call in &mut calls {
            assert!(poll!(call).is_pending());
        }
        yield_now().await;
    }
    let [stalled, other] = calls;
    assert_eq!((other.await, start.elapsed()), (Ok(2), ms(100)));
    assert_eq!(stalled.await, Ok(1));
    assert_eq!(api.batches.take(), ["a bb"]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_dropped_when_no_caller_is_left_unless_it_holds_a_slot() {
    measuring!(unlimited(text), spawn);
    measuring!(limited(text), spawn, max_concurrent_batches = 1);
    let api = Api::new(Succeed(100));
    timeout(ms(50), unlimited(api.clone(), "a".into()))
        .await
        .unwrap_err();
    sleep(ms(1)).await;
    assert_eq!(api.batches.running(), 0);

    let start = Instant::now();
    timeout(ms(50), limited(api.clone(), "b".into()))
        .await
        .unwrap_err();
    sleep(ms(1)).await;
    assert_eq!(api.batches.running(), 1);
    assert_eq!(limited(api.clone(), "c".into()).await, Ok(1));
    assert_eq!(start.elapsed(), ms(200));
    assert_eq!(api.batches.take(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_batches_holds_for_blocking_work_when_clients_time_out() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    /// A job ends when its sender is dropped.
    static JOBS: Mutex<Vec<mpsc::Sender<()>>> = Mutex::new(Vec::new());

    #[request_collapser(
        batch = "many",
        positional,
        spawn,
        max_concurrent_batches = 2,
        max_wait_ms = 60_000
    )]
    async fn one(id: u32) -> u32 {
        unreachable!("{id} is in a batch, or its client has left")
    }

    async fn many(ids: Vec<u32>) -> Vec<u32> {
        let (end, ended) = mpsc::channel();
        JOBS.lock().unwrap().push(end);
        STARTED.fetch_add(1, SeqCst);
        spawn_blocking(move || ended.recv())
            .await
            .unwrap()
            .unwrap_err();
        ids
    }

    // The paused clock stands still while a blocking job runs, so the test moves it.
    for id in 0..13 {
        let client = tokio::spawn(timeout(ms(50), one(id)));
        while !client.is_finished() {
            advance(ms(1)).await;
        }
        client.await.unwrap().unwrap_err();
    }
    let (started, running) = (STARTED.load(SeqCst), JOBS.lock().unwrap().split_off(0));
    drop(running);
    assert_eq!(started, 2);

    let client = tokio::spawn(one(99));
    while !client.is_finished() {
        JOBS.lock().unwrap().clear();
        yield_now().await;
    }
    assert_eq!((client.await.unwrap(), STARTED.load(SeqCst)), (99, 3));
}

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_or_a_time_out_falls_back() {
    measuring!(len(text), spawn, max_wait_ms = 100);
    for fault in [Fail(10), Panic(10), Hang] {
        let api = Api::new(fault);
        assert_eq!(answers(api.clients("a", len)).await, [Ok(1)]);
        assert_eq!(api.batches.take(), ["a"]);
        assert_eq!(api.bodies.take(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_calls_the_function_runs_its_body() {
    #[request_collapser(batch = "many", positional, spawn)]
    async fn one(id: u32) -> String {
        format!("body {id}")
    }

    fn many(ids: Vec<u32>) -> futures::future::BoxFuture<'static, Vec<String>> {
        Box::pin(async move { vec![format!("batch of {}", one(ids[0]).await)] })
    }

    assert_eq!(one(1).await, "batch of body 1");
}
