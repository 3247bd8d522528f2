//! A task that works through thousands of calls is not taken for one that has stalled them.
//!
//! One test in a process of its own, because tasks overwrite each other's notes of being busy.

use std::cell::Cell;
use std::future::poll_fn;
use std::time::Duration;

use collapse_tests::backend::*;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::yield_now;
use tokio::time::{advance, timeout};

/// Stands for a resolver's own work, after which the runtime sees to its timers.
async fn work() {
    work_for(Duration::from_micros(100));
    yield_now().await;
}

async fn stay_busy() {
    let elsewhere = Backend::new(&[Succeed(0)], &[]);
    loop {
        join_all((0..40).map(|id| elsewhere.call(get, id))).await;
        work().await;
    }
}

/// The second batch's runner is woken while 500 answered calls are ahead of it in line.
async fn nobody_is_woken_in_vain() {
    let (backend, polls) = (
        Backend::new(&[Succeed(10), Succeed(12)], &[]),
        &Cell::new(0),
    );
    let counted = |id| {
        let mut call = backend.call(get, id);
        poll_fn(move |cx| {
            polls.set(polls.get() + 1);
            call.poll_unpin(cx)
        })
    };
    let mut calls = FuturesUnordered::from_iter((0..1000).map(counted));
    while let Some(reply) = calls.next().await {
        assert!(matches!(reply, Batch(_)));
        work().await;
    }
    assert_eq!(backend.batches().len(), 2);
    assert!((2000..2010).contains(&polls.get()), "{polls:?}");
}

/// When the waiter is answered, if the others stall in a task that stays busy, the first after `polls`.
async fn answered_at(function: impl Function, polls: usize, is_in_another_task: bool) -> u64 {
    let backend = Backend::healthy();
    let first = stalled_after(1, backend.call(function, 1)).await;
    let waiter = stalled_after(1, backend.call(function, 2)).await;
    let _youngest = stalled_after(1, backend.call(function, 3)).await;
    let _first = stalled_after(polls - 1, first).await;
    let waiter = match is_in_another_task {
        true => tokio::spawn(waiter).map(Result::unwrap).boxed(),
        // With a waker of its own, so that only a wake has it polled.
        false => FuturesUnordered::from_iter([waiter])
            .into_future()
            .map(|(reply, _)| reply.unwrap())
            .boxed(),
    };
    tokio::select! {
        biased;
        Batch(at) = waiter => at,
        () = stay_busy() => unreachable!(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_task_is_excused_only_for_a_while_and_only_at_its_own_expense() {
    nobody_is_woken_in_vain().await;
    let (before_the_start, as_the_runner) = (1, 3);
    for (polls, is_in_another_task, expected) in [
        (before_the_start, true, 12..15),
        (before_the_start, false, 260..265),
        (as_the_runner, true, 35..55),
        (as_the_runner, false, 270..290),
    ] {
        let at = answered_at(get, polls, is_in_another_task).await;
        assert!(
            expected.contains(&at),
            "{polls} polls, {is_in_another_task}: {at} ms"
        );
    }
    collapsed!(strict, on_timeout = || Error(None));
    assert!((12..15).contains(&answered_at(strict, before_the_start, false).await));
    assert!((35..55).contains(&answered_at(strict, as_the_runner, false).await));
    a_long_computation_is_still_excused().await;
}

/// The batch waits for its busy task, which then keeps the thread past the deadline.
async fn a_long_computation_is_still_excused() {
    let backend = Backend::healthy();
    let first = stalled_after(1, backend.call(get, 1)).await;
    let second = stalled_after(1, backend.call(get, 2)).await;
    assert!(timeout(ms(10), stay_busy()).await.is_err());
    advance(ms(600)).await;
    let replies = join_all([first, second]).await;
    assert!(matches!(replies[..], [Batch(_), Batch(_)]), "{replies:?}");
}
