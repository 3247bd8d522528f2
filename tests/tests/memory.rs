//! Memory does not grow with the keys and scopes seen. The allocator counts for the whole process,
//! so this binary holds one test.

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use collapse_runtime::{request_collapser, request_scope};
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// Far less than a byte for each scope, or than any allocation for each runtime.
const SLACK: usize = 16 * 1024;

#[request_collapser(batch = "echo_all", key = id, share_in_flight, max_concurrent_fallbacks = 8)]
async fn echo(_scope: u32, id: u32) -> (u32, Source) {
    sleep(Duration::from_millis(1)).await;
    (id, Source::Body)
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    Batch,
    Body,
}

/// Leaves out every tenth key, which so falls back.
async fn echo_all(_scope: u32, ids: &[u32]) -> Vec<(u32, (u32, Source))> {
    sleep(Duration::from_millis(10)).await;
    let found = ids.iter().filter(|id| *id % 10 != 0);
    found.map(|id| (*id, (*id, Source::Batch))).collect()
}

async fn call(scope: u32, id: u32) {
    match id % 10 {
        0 => assert_eq!(echo(scope, id).await, (id, Source::Body)),
        1 => assert!(
            timeout(Duration::from_millis(5), echo(scope, id))
                .await
                .is_err()
        ),
        _ => assert_eq!(echo(scope, id).await, (id, Source::Batch)),
    }
}

async fn all_at_once(calls: impl Iterator<Item = (u32, u32)>) {
    for task in Vec::from_iter(calls.map(|(scope, id)| tokio::spawn(call(scope, id)))) {
        task.await.unwrap();
    }
}

/// Each job opens its successor's scope in its own, and ends.
fn chain(jobs: u32, last: oneshot::Sender<usize>) {
    tokio::spawn(request_scope(async move {
        match jobs {
            0 => last.send(HEAP.allocated()).unwrap(),
            _ => chain(jobs - 1, last),
        }
    }));
}

/// On a runtime that is gone afterwards, since its queues keep their greatest size.
fn run(calls: impl Future) {
    let mut runtime = Builder::new_current_thread();
    runtime
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(calls);
}

#[test]
fn memory_returns_to_its_idle_size() {
    run(all_at_once((0..100).map(|id| (id, id))));
    let idle = HEAP.allocated();
    let assert_idle = |after: &str| {
        let grown = HEAP.allocated().saturating_sub(idle);
        assert!(grown < SLACK, "{grown} bytes are left after {after}");
    };

    run(async {
        for wave in 0..5 {
            all_at_once((wave * 20_000..).take(20_000).map(|id| (id, id))).await;
        }
    });
    assert_idle("100,000 scopes");

    run(all_at_once((0..100_000).map(|id| (0, id))));
    assert_idle("100,000 keys");

    for _ in 0..1000 {
        run(all_at_once((0..10).map(|id| (0, id * 10))));
    }
    assert_idle("1,000 runtimes");

    run(request_scope(async {
        let (before, (last, at_last)) = (HEAP.allocated(), oneshot::channel());
        chain(20_000, last);
        let grown = at_last.await.unwrap().saturating_sub(before);
        assert!(
            grown < SLACK,
            "a chain of request scopes holds {grown} bytes"
        );
    }));
}
