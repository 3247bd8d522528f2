//! Random producers, failures and endings: every item is accounted for, and each key keeps its order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use collapse_runtime::{Batch, Flusher};
use futures::future::join_all;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::{sleep, timeout};

use crate::backend::{HOUR, ms, paused_runtime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    /// Each key has one producer, so its serial numbers are accepted in ascending order.
    key: (usize, usize),
    serial: usize,
}

/// Each call is cancelled if it outlasts its step's time.
#[derive(Clone, Copy, Debug)]
enum Action {
    Push,
    TryPush,
    Submit,
    Flush,
    Pause,
}

#[derive(Clone, Copy, Debug)]
enum Reply {
    Succeed,
    Fail,
    Panic,
}

#[derive(Clone, Debug)]
struct Plan {
    batch_size: usize,
    capacity: usize,
    lanes: usize,
    routed: bool,
    window_ms: u64,
    retries: u32,
    /// The handler goes round these, each after its latency.
    replies: Vec<(Reply, u64)>,
    producers: Vec<Vec<(Action, u64)>>,
    shutdown_at_ms: u64,
    shutdown_timeout_ms: Option<u64>,
}

prop_compose! {
    fn plans()(
        (batch_size, capacity, lanes) in (1..6_usize, 1..9_usize, 1..4_usize),
        (routed, window_ms, retries) in (any::<bool>(), 0..20_u64, 0..3_u32),
        replies in vec((prop_oneof![
            6 => Just(Reply::Succeed), 3 => Just(Reply::Fail), 1 => Just(Reply::Panic),
        ], 0..10_u64), 1..8),
        producers in vec(vec((prop_oneof![
            6 => Just(Action::Push), 2 => Just(Action::TryPush), 1 => Just(Action::Submit),
            1 => Just(Action::Flush), 1 => Just(Action::Pause),
        ], 0..15_u64), 0..40), 1..5),
        (shutdown_at_ms, shutdown_timeout_ms) in (0..150_u64, option::of(0..15_u64)),
    ) -> Plan {
        Plan {
            batch_size, capacity, lanes, routed, window_ms, retries, replies, producers,
            shutdown_at_ms, shutdown_timeout_ms,
        }
    }
}

#[derive(Default)]
struct Ledger {
    attempts: usize,
    accepted: Vec<Item>,
    /// Handled or given to `on_failure`, in that order of events.
    ended: Vec<Item>,
    failed: usize,
}

type Shared = Arc<Mutex<Ledger>>;
type Subject = Flusher<Item, Vec<Item>, &'static str>;

fn build(plan: &Plan, ledger: &Shared) -> Subject {
    let failures = Arc::clone(ledger);
    let mut builder = Subject::builder()
        .max_batch_size(plan.batch_size)
        .queue_capacity(plan.capacity)
        .lanes(plan.lanes)
        .window(ms(plan.window_ms))
        .retries(plan.retries, ms(3))
        .on_failure(|items, _| async move {
            let mut ledger = failures.lock().unwrap();
            ledger.failed += items.len();
            ledger.ended.extend(items);
        });
    if plan.routed {
        builder = builder.route_by(|item| item.key);
    }
    let (ledger, replies) = (Arc::clone(ledger), plan.replies.clone());
    let handler = |batch: Batch<Item>| async move {
        let (reply, latency) = {
            let mut ledger = ledger.lock().unwrap();
            ledger.attempts += 1;
            replies[ledger.attempts % replies.len()]
        };
        sleep(ms(latency)).await;
        match reply {
            Reply::Succeed => ledger.lock().unwrap().ended.extend(&batch),
            Reply::Fail => return Err("planned"),
            // Unlike `panic!`, this prints nothing.
            Reply::Panic => std::panic::resume_unwind(Box::new("planned")),
        }
        Ok(batch.into_vec())
    };
    builder.build(handler).unwrap()
}

async fn produce(flusher: &Subject, ledger: &Shared, producer: usize, steps: &[(Action, u64)]) {
    for (serial, &(action, limit)) in steps.iter().enumerate() {
        let (item, limit) = (
            Item {
                key: (producer, serial % 3),
                serial,
            },
            ms(limit),
        );
        let pushed = match action {
            Action::TryPush => Some(flusher.try_push(item)),
            Action::Push => timeout(limit, flusher.push(item)).await.ok(),
            Action::Submit => {
                submit(flusher, ledger, item, limit).await;
                None
            }
            Action::Flush => {
                let before = ledger.lock().unwrap().accepted.clone();
                if let Ok(flushed) = timeout(limit, flusher.flush()).await
                    && flushed.err().is_none_or(|error| error.abandoned() == 0)
                {
                    let ended = &ledger.lock().unwrap().ended;
                    assert!(before.iter().all(|item| ended.contains(item)));
                }
                None
            }
            Action::Pause => {
                sleep(limit).await;
                None
            }
        };
        match pushed {
            Some(Ok(())) => ledger.lock().unwrap().accepted.push(item),
            Some(Err(refused)) => assert_eq!(refused.into_inner(), item),
            None => {}
        }
    }
}

/// A cancelled `submit` does not say whether it was accepted. On one thread, the count around each poll does.
async fn submit(flusher: &Subject, ledger: &Shared, item: Item, limit: std::time::Duration) {
    let mut call = std::pin::pin!(flusher.submit(item));
    let watched = std::future::poll_fn(|cx| {
        let before = flusher.stats().accepted;
        let poll = call.as_mut().poll(cx);
        if flusher.stats().accepted > before {
            ledger.lock().unwrap().accepted.push(item);
        }
        poll
    });
    if let Ok(Ok((batch, index))) = timeout(limit, watched).await {
        assert_eq!(batch[index], item);
    }
}

async fn check(plan: Plan) {
    let ledger = Shared::default();
    let flusher = build(&plan, &ledger);
    let producers = plan.producers.iter().enumerate();
    let producers = join_all(producers.map(|(id, steps)| produce(&flusher, &ledger, id, steps)));
    let shutdown = async {
        sleep(ms(plan.shutdown_at_ms)).await;
        let result = match plan.shutdown_timeout_ms {
            Some(limit) => flusher.shutdown_timeout(ms(limit)).await,
            None => timeout(HOUR, flusher.shutdown()).await.unwrap(),
        };
        result
            .err()
            .map_or_else(Vec::new, |error| error.into_inner())
    };
    let (_, handed_back) = tokio::join!(producers, shutdown);
    sleep(HOUR).await;

    let Ledger {
        mut accepted,
        ended,
        failed,
        ..
    } = std::mem::take(&mut *ledger.lock().unwrap());
    let stats = flusher.stats();
    assert_eq!(
        [stats.accepted, stats.failed, stats.abandoned],
        [accepted.len(), failed, handed_back.len()].map(|count| count as u64)
    );
    let mut accounted = [ended, handed_back].concat();
    if plan.routed || plan.lanes == 1 {
        let mut latest = HashMap::new();
        for item in &accounted {
            assert!(
                latest.insert(item.key, item.serial) < Some(item.serial),
                "{item:?} is out of order"
            );
        }
    }
    accepted.sort_unstable();
    accounted.sort_unstable();
    assert_eq!(accounted, accepted);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_accepted_is_handled_reported_or_handed_back_in_order(plan in plans()) {
        paused_runtime().block_on(check(plan));
    }
}
