//! The `testing` module. These tests share their functions on purpose: a watch must keep them apart.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier};
use std::thread;

use collapse_runtime::testing::{self, Watch};
use collapse_runtime::{request_collapser, request_scope};
use futures::FutureExt;
use futures::future::join_all;
use tokio::net::UdpSocket;
use tokio::runtime::Builder;

use crate::support::{Backend, Fault, ask, collapsed, drop_runners, tracing};

collapsed!(get, max_batch_size = 4);
collapsed!(named, name = "watched.named", request_cache);

/// With no timer in it, so that threads race as hard as they can.
#[request_collapser(batch = "doubles", positional, max_wait_ms = 600_000)]
async fn double(n: u32) -> u32 {
    n * 2
}

async fn doubles(ns: &[u32]) -> Vec<u32> {
    assert!(!ns.contains(&13), "unlucky");
    ns.iter().map(|n| n * 2).collect()
}

fn panic_of<R>(action: impl FnOnce() -> R) -> String {
    let panic = catch_unwind(AssertUnwindSafe(action)).err();
    *panic.expect("it should panic").downcast().unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_gives_each_functions_batches_and_stats() {
    let (backend, watch) = (Backend::new(), testing::strict());
    ask(0..6, |id| get(&backend, id)).await;
    request_scope(async {
        ask([1, 1, 2], |id| named(&backend, id)).await;
        ask([2], |id| named(&backend, id)).await;
    })
    .await;

    assert_eq!((watch.queries(), watch.bodies()), (3, 0));
    assert_eq!(backend.batches().len(), 3);
    assert_eq!(watch.batch_sizes("get"), [4, 2]);
    let named = watch.stats("watched.named");
    assert_eq!(
        (named.calls, named.merged_calls, named.cache_hits),
        (4, 1, 1)
    );
    assert_eq!(watch.functions(), [watch.stats("watching::get"), named]);
    assert_eq!(
        format!("{watch:?}"),
        r#"Watch { batch_sizes: {"telemetry_and_settings::watching::get": [4, 2], "watched.named": [2]}, bodies: 0 }"#
    );
}

#[tokio::test(start_paused = true)]
async fn queries_are_what_the_backend_got_whatever_goes_wrong() {
    collapsed!(faulty,);
    for fault in Fault::OF_BATCH {
        let (backend, watch) = (Backend::with(fault), testing::watch());
        ask([1, 1, 2], |id| faulty(&backend, id)).await;
        assert_eq!((backend.batches().len(), backend.bodies().len()), (1, 2));
        assert_eq!((watch.queries(), watch.bodies()), (3, 2), "{fault:?}");
        assert_eq!(watch.stats("faulty").fallbacks.total(), 3);
    }

    collapsed!(narrow, max_concurrent_fallbacks = 1);
    let (backend, watch) = (Backend::with(Fault::Error), testing::watch());
    ask(0..20, |id| narrow(&backend, id)).await;
    assert!(watch.stats("narrow").resent_batches > 0);
    backend.set_fault(None);
    drop_runners(1, |id| faulty(&backend, id)).await;
    assert!(watch.stats("faulty").restarts > 0);
    let received = backend.batches().len() + backend.bodies().len();
    assert_eq!(watch.queries(), received as u64);
}

#[tokio::test(start_paused = true)]
async fn calls_that_go_straight_to_the_body_are_queries_too() {
    collapsed!(never, when = false);
    let (backend, watch) = (Backend::new(), testing::strict());
    ask(0..3, |id| never(&backend, id)).await;
    assert_eq!((watch.queries(), watch.bodies()), (3, 3));
    assert_eq!(watch.functions(), []);

    collapsed!(in_pairs, min_batch_size = 2);
    ask([1], |id| in_pairs(&backend, id)).await;
    assert_eq!((watch.queries(), watch.bodies()), (4, 4));
    assert_eq!(watch.batch_sizes("in_pairs"), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_watch_counts_from_its_own_start() {
    let (backend, outer) = (Backend::new(), testing::watch());
    ask(0..2, |id| get(&backend, id)).await;
    let inner = testing::watch();
    ask(0..3, |id| get(&backend, id)).await;
    assert_eq!(inner.batch_sizes("get"), [3]);
    drop(inner);
    ask(0..1, |id| get(&backend, id)).await;
    assert_eq!(outer.batch_sizes("get"), [2, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_name_must_fit_exactly_one_function() {
    let (backend, watch) = (Backend::new(), testing::watch());
    ask([1], |id| self::get(&backend, id)).await;
    assert!(
        panic_of(|| watch.stats("et"))
            .ends_with(r#"seen ["telemetry_and_settings::watching::get"]"#)
    );

    collapsed!(get,);
    ask([1, 2], |id| get(&backend, id)).await;
    assert!(panic_of(|| watch.batch_sizes("get")).starts_with("`get` could be any of"));
    assert_eq!(watch.batch_sizes("watching::get"), [1]);
}

#[test]
#[should_panic = "inside a tokio runtime"]
fn it_needs_a_runtime() {
    let _watch = testing::watch();
}

#[tokio::test(start_paused = true)]
async fn a_strict_watch_fails_a_call_instead_of_running_its_body() {
    for (fault, problem) in [
        (Fault::Error, "connection reset"),
        (Fault::Panic, "panicked"),
        (Fault::DoubleRows, ""),
    ] {
        let (backend, watch) = (Backend::with(fault), testing::strict());
        let call = AssertUnwindSafe(get(&backend, 1)).catch_unwind();
        let message: String = *call.await.unwrap_err().downcast().unwrap();
        assert!(message.starts_with("a batch of `telemetry_and_settings::watching::get` failed"));
        assert!(message.contains(problem), "{message}");
        assert_eq!(backend.bodies(), [0; 0]);
        assert_eq!(panic_of(|| watch.queries()), message);
        assert_eq!(panic_of(|| drop(watch)), message);

        ask([1], |id| get(&backend, id)).await;
        assert_eq!(backend.bodies(), [1], "the fallback is back");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[should_panic = "failed under a strict watch: panicked: unlucky"]
async fn a_strict_watch_fails_the_test_though_a_task_swallows_the_panic() {
    tracing::install();
    let _watch = testing::strict();
    let _ignored = tokio::spawn(double(13)).await;
}

#[tokio::test(start_paused = true)]
#[should_panic = "failed under a strict watch: connection reset"]
async fn a_strict_watch_fails_the_test_though_on_error_takes_the_error() {
    collapsed!(mapped, on_error = |error| error.to_string());
    let (backend, _watch) = (Backend::with(Fault::Error), testing::strict());
    let _ignored = mapped(&backend, 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_strict_watch_allows_missing_keys_and_a_time_out_among_batches_that_work() {
    for fault in [Fault::Hang, Fault::NoRows] {
        let (backend, watch) = (Backend::with(fault), testing::strict());
        ask([1, 2], |id| get(&backend, id)).await;
        backend.set_fault(None);
        ask([1, 2], |id| get(&backend, id)).await;
        assert_eq!((watch.batch_sizes("get"), watch.bodies()), (vec![2, 2], 2));
    }
}

/// Its batch waits for a socket that has nothing to read yet.
#[request_collapser(batch = "receive", positional, context(socket), max_wait_ms = 20)]
async fn remote(socket: &UdpSocket, n: u32) -> u32 {
    _ = socket;
    n
}

async fn receive(socket: &UdpSocket, ns: &[u32]) -> Vec<u32> {
    socket.recv(&mut [0]).await.unwrap();
    ns.to_vec()
}

#[tokio::test(start_paused = true)]
async fn a_strict_watch_fails_when_a_paused_clock_times_out_every_batch() {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (strict, lenient) = (testing::strict(), testing::watch());
    for _ in 0..2 {
        assert_eq!(join_all([1, 2].map(|n| remote(&socket, n))).await, [1, 2]);
    }
    assert_eq!(lenient.bodies(), 4);
    let message = panic_of(|| strict.queries());
    assert!(message.contains("::remote` timed out") && message.contains("paused clock"));
    assert_eq!(panic_of(|| drop(strict)), message);
}

#[tokio::test]
async fn a_strict_watch_allows_every_batch_to_time_out_on_the_real_clock() {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let watch = testing::strict();
    assert_eq!(join_all([1, 2].map(|n| remote(&socket, n))).await, [1, 2]);
    assert_eq!(watch.stats("remote").fallbacks.timeout, 2);
}

#[test]
fn runtimes_of_both_kinds_see_neither_each_others_batches_nor_their_failures() {
    tracing::install();
    let barrier = Barrier::new(4);
    let test = |mut builder: Builder, keys: &[u32], start: fn() -> Watch| {
        let runtime = builder.worker_threads(2).enable_time().build().unwrap();
        runtime.block_on(async {
            let watch = start();
            barrier.wait();
            let calls = join_all(Vec::from_iter(keys.iter().copied().map(double)));
            let answers = tokio::spawn(calls).await;
            barrier.wait();
            assert!(answers.is_ok());
            assert_eq!(watch.stats("double").calls, keys.len() as u64);
            assert_eq!(watch.bodies() > 0, keys == [13]);
        });
    };
    thread::scope(|threads| {
        threads.spawn(|| test(Builder::new_current_thread(), &[1, 2], testing::strict));
        threads.spawn(|| test(Builder::new_multi_thread(), &[1, 2, 3], testing::strict));
        threads.spawn(|| test(Builder::new_current_thread(), &[13], testing::watch));
        threads.spawn(|| test(Builder::new_multi_thread(), &[13], testing::watch));
    });
}

/// A batch is counted after its callers are woken. Here the wake holds its thread up in between.
#[test]
fn a_batch_that_another_thread_is_still_counting_goes_to_the_older_watch_alone() {
    struct SlowWaker(Barrier);

    impl std::task::Wake for SlowWaker {
        fn wake(self: Arc<Self>) {
            self.0.wait();
            thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    #[request_collapser(
        batch = "doubles",
        positional,
        max_batch_size = 2,
        window_ms = 60_000,
        max_wait_ms = 600_000
    )]
    async fn paired(n: u32) -> u32 {
        n * 2
    }

    tracing::install();
    let runtime = Builder::new_multi_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    let (older, slow) = (testing::watch(), Arc::new(SlowWaker(Barrier::new(2))));
    let waker = Arc::clone(&slow).into();
    let mut first = Box::pin(paired(1));
    let mut cx = std::task::Context::from_waker(&waker);
    assert!(first.poll_unpin(&mut cx).is_pending());

    runtime.spawn(paired(2));
    slow.0.wait();
    assert_eq!(first.now_or_never(), Some(2));
    let newer = testing::watch();
    assert_eq!(older.batch_sizes("paired"), [2]);
    assert_eq!(newer.queries(), 0);
}
