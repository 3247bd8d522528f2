//! One request that fans out, as a GraphQL query does: many calls in one task, each of which leads
//! to another.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use collapse_runtime::request_collapser;
use futures::future::join_all;
use futures::stream::{self, FuturesUnordered, StreamExt};
use tokio::time::sleep;

use crate::backend::*;

/// The second and third steps of a chain ask for its id plus once and twice this.
const STEP: u32 = 10_000;

collapsed!(second);
collapsed!(third);

async fn chain(backend: Arc<Backend>, id: u32) -> [Reply; 3] {
    [
        backend.call(get, id).await,
        backend.call(second, id + STEP).await,
        backend.call(third, id + 2 * STEP).await,
    ]
}

fn batch_sizes(backend: &Backend) -> Vec<usize> {
    let batches = backend.batches();
    batches.iter().map(|(_, keys)| keys.len()).collect()
}

/// Above 30 futures, `join_all` gives each its own waker, and polls them in the order of their wakes.
#[tokio::test(start_paused = true)]
async fn each_step_of_a_chain_is_one_batch_however_its_callers_are_joined() {
    for callers in [2, 3, 30, 31, 200, 500] {
        for way in ["join_all", "buffered", "buffer_unordered", "spawn"] {
            let backend = Backend::healthy();
            let chains = Vec::from_iter((0..callers as u32).map(|id| chain(backend.clone(), id)));
            let request = tokio::spawn(async move {
                let stream = stream::iter;
                match way {
                    "join_all" => join_all(chains).await,
                    "buffered" => stream(chains).buffered(callers).collect().await,
                    "buffer_unordered" => stream(chains).buffer_unordered(callers).collect().await,
                    _ => replies(chains.into_iter().map(tokio::spawn)).await,
                }
            });
            let answers = replies([request]).await.concat();
            assert_eq!(batch_sizes(&backend), [callers; 3], "{way}");
            assert_eq!(answers, vec![[10, 20, 30].map(Batch); callers], "{way}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_step_is_one_batch_for_each_bufferful() {
    let backend = Backend::healthy();
    let chains = stream::iter(0..120).map(|id| chain(backend.clone(), id));
    within_an_hour(chains.buffered(40).count()).await;
    assert_eq!(batch_sizes(&backend), [40; 9]);
    assert_eq!(backend.bodies(), []);
}

#[tokio::test(start_paused = true)]
async fn the_children_of_all_parents_share_a_batch() {
    for (parents, children) in [(5, 5), (40, 5), (35, 12), (5, 40), (12, 35)] {
        let backend = &Backend::healthy();
        let families = (0..parents).map(|parent| async move {
            backend.call(get, parent).await;
            let first_child = STEP + parent * children;
            backend
                .join(second, first_child..first_child + children)
                .await
        });
        let answers = within_an_hour(join_all(families)).await.concat();
        assert_eq!(batch_sizes(backend), [parents as usize, answers.len()]);
        assert_eq!(answers, vec![Batch(20); (parents * children) as usize]);
    }
}

/// Like a real query, it needs its runner several times: for a connection, a ping and the rows.
async fn query(backend: Arc<Backend>, keys: &[Key]) -> Result<Vec<(Key, Row)>, Error> {
    let rows = backend.batch(keys).await;
    for _ in 0..2 {
        sleep(ms(1)).await;
    }
    rows
}

#[request_collapser(batch = "query", context(backend), partition_by = key.id / STEP)]
async fn row(backend: Arc<Backend>, key: Key) -> Answer {
    backend.body(key).await
}

#[request_collapser(
    batch = "query",
    context(backend),
    partition_by = key.id / STEP,
    max_wait_ms = 60_000
)]
async fn patient_row(backend: Arc<Backend>, key: Key) -> Answer {
    backend.body(key).await
}

/// One task with 3,000 chains of two calls, which computes for `micros` after each call.
async fn assert_a_busy_request_is_batched(function: impl Function, micros: u64) {
    const FULL_BATCHES: usize = 2 * 3000 / 500;
    let backend = Backend::new(&[Succeed(1)], &[Succeed(3)]);
    let chains = (0..3000).map(|id| {
        let calls = [id, id + STEP].map(|id| backend.call(function, id));
        async move {
            for call in calls {
                call.await;
                work_for(Duration::from_micros(micros));
            }
        }
    });
    replies([tokio::spawn(FuturesUnordered::from_iter(chains).count())]).await;

    let sizes = batch_sizes(&backend);
    assert_eq!(backend.bodies().len(), 0, "{micros} µs: {sizes:?}");
    assert!(
        sizes.len() <= FULL_BATCHES * 5 / 4,
        "{micros} µs: {sizes:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_task_that_computes_between_thousands_of_calls_is_not_taken_for_a_stalled_one() {
    for micros in [0, 20, 50] {
        assert_a_busy_request_is_batched(row, micros).await;
    }
    // Here one pass over the task's ready futures takes longer than the default `max_wait_ms`.
    for micros in [200, 500] {
        assert_a_busy_request_is_batched(patient_row, micros).await;
    }
}

/// The reply came after 10 ms, but the runtime could not read it until the task let go of the thread.
#[tokio::test(start_paused = true)]
async fn a_task_that_computes_past_the_deadline_still_gets_the_batchs_answer() {
    let backend = Backend::healthy();
    let mut calls = join_all([1, 2].map(|id| backend.call(get, id)));
    while backend.batches().is_empty() {
        assert!(futures::poll!(&mut calls).is_pending());
    }
    work_for(ms(600));

    assert_eq!(within_an_hour(calls).await, [Batch(600); 2]);
    assert_eq!((backend.batches().len(), backend.bodies().len()), (1, 0));
}

/// The calls are quiet for long enough that the watcher suspects a foreign `block_on`.
#[tokio::test(start_paused = true)]
async fn a_task_that_computes_while_its_calls_wait_does_not_have_them_all_spin() {
    let (backend, polls) = (Backend::healthy(), [const { Cell::new(0) }; 100]);
    let counted = async |(id, polls): (u32, &Cell<u32>)| {
        let mut call = pin!(backend.call(get, id));
        poll_fn(|cx| {
            polls.set(polls.get() + 1);
            call.as_mut().poll(cx)
        })
        .await
    };
    let mut calls = FuturesUnordered::from_iter((0..).zip(&polls).map(counted));
    assert!(futures::poll!(calls.next()).is_pending());
    std::thread::sleep(ms(300));
    for _ in 0..1000 {
        assert!(futures::poll!(calls.next()).is_pending());
    }

    let spinning = polls.iter().filter(|polls| polls.get() > 10).count();
    assert!(spinning <= 5, "{polls:?}");
    let answers: Vec<_> = within_an_hour(calls.collect()).await;
    assert_eq!(answers, [Batch(10); 100]);
}

/// The consumer of a `buffered` stream stalls the calls in it, the runner among them.
#[tokio::test(start_paused = true)]
async fn a_runner_that_stalls_among_many_futures_is_replaced_by_a_caller_among_others() {
    let backend = Backend::healthy();
    let calls = |ids: std::ops::Range<u32>| {
        FuturesUnordered::from_iter(ids.map(|id| backend.call(get, id)))
    };
    let (mut stalled, mut polled) = (calls(0..100), calls(100..200));
    assert!(futures::poll!(stalled.next()).is_pending());
    assert!(futures::poll!(polled.next()).is_pending());
    while backend.batches().is_empty() {
        assert!(futures::poll!(stalled.next()).is_pending());
    }

    let answers: Vec<_> = within_an_hour(polled.collect()).await;
    assert_eq!(answers, [Batch(40); 100]);
    assert_eq!(batch_sizes(&backend), [200, 200]);
    assert_eq!(stalled.collect::<Vec<_>>().await, [Batch(40); 100]);
}
