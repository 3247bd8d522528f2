//! Random producers, failures, settings and endings: every item is accounted for, and each key keeps its order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use collapse_runtime::flusher::SubmitError;
use collapse_runtime::settings::FlusherSettings;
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

impl Item {
    fn weight(&self) -> usize {
        self.serial % 5
    }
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
    Fail(Error),
    /// Rejects the items whose bit is set, the first number's for good and the second's for now.
    Reject(u8, u8),
    Panic,
}

type Error = &'static str;
const PASSING: Error = "passing";
const LASTING: Error = "lasting";
const BAD_ITEM: Error = "bad item";

/// Which of the builder's options are used.
#[derive(Clone, Debug)]
struct Options {
    max_weight: Option<usize>,
    retry_if: bool,
    split_if: bool,
    reject_items: bool,
    retry_rejected_if: bool,
}

#[derive(Clone, Debug)]
struct Plan {
    batch_size: usize,
    capacity: usize,
    lanes: usize,
    routed: bool,
    window_ms: u64,
    retries: u32,
    options: Options,
    /// Each is applied after its wait.
    changes: Vec<(u64, FlusherSettings)>,
    /// The handler goes round these, each after its latency.
    replies: Vec<(Reply, u64)>,
    producers: Vec<Vec<(Action, u64)>>,
    shutdown_at_ms: u64,
    shutdown_timeout_ms: Option<u64>,
}

prop_compose! {
    fn settings()(
        (batch_size, capacity) in (option::of(1..6_usize), option::of(1..9_usize)),
        (window_ms, retries) in (option::of(0..20_u64), option::of(0..3_u32)),
    ) -> FlusherSettings {
        let mut settings = FlusherSettings::new();
        (settings.max_batch_size, settings.queue_capacity) = (batch_size, capacity);
        (settings.window_ms, settings.retries) = (window_ms, retries);
        settings
    }
}

prop_compose! {
    fn plans()(
        (batch_size, capacity, lanes) in (1..6_usize, 1..9_usize, 1..4_usize),
        (routed, window_ms, retries) in (any::<bool>(), 0..20_u64, 0..3_u32),
        replies in vec((prop_oneof![
            6 => Just(Reply::Succeed), 2 => Just(Reply::Fail(PASSING)), 1 => Just(Reply::Panic),
            1 => Just(Reply::Fail(LASTING)), 3 => Just(Reply::Fail(BAD_ITEM)),
            3 => any::<(u8, u8, u8)>().prop_map(|(a, b, now)| Reply::Reject(a & b, now)),
        ], 0..10_u64), 1..8),
        (max_weight, used) in (option::of(1..10_usize), any::<[bool; 4]>()),
        changes in vec((0..40_u64, settings()), 0..4),
        producers in vec(vec((prop_oneof![
            6 => Just(Action::Push), 2 => Just(Action::TryPush), 1 => Just(Action::Submit),
            1 => Just(Action::Flush), 1 => Just(Action::Pause),
        ], 0..15_u64), 0..40), 1..5),
        (shutdown_at_ms, shutdown_timeout_ms) in (0..150_u64, option::of(0..15_u64)),
    ) -> Plan {
        let [retry_if, split_if, reject_items, retry_rejected_if] = used;
        let retry_rejected_if = retry_rejected_if && reject_items && !routed;
        let options = Options { max_weight, retry_if, split_if, reject_items, retry_rejected_if };
        Plan {
            batch_size, capacity, lanes, routed, window_ms, retries, options, changes, replies,
            producers, shutdown_at_ms, shutdown_timeout_ms,
        }
    }
}

#[derive(Default)]
struct Ledger {
    attempts: usize,
    batches: Vec<Vec<Item>>,
    accepted: Vec<Item>,
    /// Handled or given to `on_failure`, in that order of events.
    ended: Vec<Item>,
    handled: Vec<Item>,
    failed: Vec<Item>,
    /// Those whose `submit` said so.
    abandoned: Vec<Item>,
}

type Shared = Arc<Mutex<Ledger>>;
/// Its output is each item, with the error that it was rejected for.
type Subject = Flusher<Item, Vec<(Item, Option<Error>)>, Error>;

const NAME: &str = "properties";

fn build(plan: &Plan, ledger: &Shared) -> Subject {
    let (failures, options) = (Arc::clone(ledger), plan.options.clone());
    let mut builder = Subject::builder()
        .name(NAME)
        .max_batch_size(plan.batch_size)
        .queue_capacity(plan.capacity)
        .lanes(plan.lanes)
        .window(ms(plan.window_ms))
        .retries(plan.retries, ms(3))
        .on_failure(|items, _| async move {
            let mut ledger = failures.lock().unwrap();
            ledger.failed.extend(&items);
            ledger.ended.extend(items);
        });
    if plan.routed {
        builder = builder.route_by(|item| item.key);
    }
    if let Some(limit) = options.max_weight {
        builder = builder.max_batch_weight(limit, Item::weight);
    }
    if options.retry_if {
        builder = builder.retry_if(|error| *error == PASSING);
    }
    if options.split_if {
        builder = builder.split_if(|error| *error == BAD_ITEM);
    }
    if options.reject_items {
        builder = builder.reject_items(|output, index| output[index].1);
    }
    if options.retry_rejected_if {
        builder = builder.retry_rejected_if(|error| *error == PASSING);
    }
    let (ledger, replies) = (Arc::clone(ledger), plan.replies.clone());
    let handler = move |batch: Batch<Item>| async move {
        let (reply, latency) = {
            let mut ledger = ledger.lock().unwrap();
            ledger.attempts += 1;
            ledger.batches.push(batch.to_vec());
            replies[ledger.attempts % replies.len()]
        };
        sleep(ms(latency)).await;
        let (for_good, for_now) = match reply {
            Reply::Reject(for_good, for_now) if options.reject_items => (for_good, for_now),
            Reply::Succeed | Reply::Reject(..) => (0, 0),
            Reply::Fail(error) => return Err(error),
            // Unlike `panic!`, this prints nothing.
            Reply::Panic => std::panic::resume_unwind(Box::new("planned")),
        };
        let mut ledger = ledger.lock().unwrap();
        let write = |(index, item): (usize, Item)| {
            let rejections = [(for_good, LASTING), (for_now, PASSING)];
            let rejection = rejections.iter().find(|(bits, _)| bits >> index & 1 == 1);
            if rejection.is_none() {
                ledger.handled.push(item);
                ledger.ended.push(item);
            }
            (item, rejection.map(|(_, error)| *error))
        };
        Ok(batch.into_iter().enumerate().map(write).collect())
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
                let flushed = timeout(limit, flusher.flush()).await;
                if flushed.is_ok_and(|it| it.err().is_none_or(|error| error.abandoned() == 0)) {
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
    let result = timeout(limit, watched).await;
    let mut ledger = ledger.lock().unwrap();
    match result {
        Ok(Ok((output, index))) => assert_eq!(output[index], (item, None)),
        Ok(Err(SubmitError::Failed(_))) => assert!(ledger.failed.contains(&item)),
        Ok(Err(SubmitError::Abandoned)) => ledger.abandoned.push(item),
        _ => {}
    }
}

fn assert_in_order(items: &[Item]) {
    let mut latest = HashMap::new();
    for item in items {
        assert!(
            latest.insert(item.key, item.serial) < Some(item.serial),
            "{item:?} is out of order"
        );
    }
}

async fn check(plan: Plan) {
    let ledger = Shared::default();
    FlusherSettings::new().apply_to(NAME).unwrap();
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
    let changes = async {
        for (wait_ms, settings) in &plan.changes {
            sleep(ms(*wait_ms)).await;
            settings.clone().apply_to(NAME).unwrap();
        }
    };
    let (_, handed_back, ()) = tokio::join!(producers, shutdown, changes);
    sleep(HOUR).await;

    let Ledger {
        mut accepted,
        batches,
        ended,
        handled,
        failed,
        abandoned,
        ..
    } = std::mem::take(&mut *ledger.lock().unwrap());
    let stats = flusher.stats();
    assert_eq!(
        [stats.accepted, stats.handled, stats.failed, stats.abandoned],
        [&accepted, &handled, &failed, &handed_back].map(|items| items.len() as u64)
    );
    assert!(abandoned.iter().all(|item| handed_back.contains(item)));
    for batch in batches {
        let weight: usize = batch.iter().map(Item::weight).sum();
        let is_light = plan.options.max_weight.is_none_or(|limit| weight <= limit);
        assert!(batch.len() == 1 || (is_light && !batch.is_empty()));
    }
    let mut accounted = [&ended[..], &handed_back].concat();
    if (plan.routed || plan.lanes == 1) && !plan.options.retry_rejected_if {
        assert_in_order(&[handled, handed_back].concat());
        // `on_failure` hears of a rejected item only after the rest of its batch was written.
        if !plan.options.reject_items {
            assert_in_order(&accounted);
        }
    }
    accepted.sort_unstable();
    accounted.sort_unstable();
    assert_eq!(accounted, accepted);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 768,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_accepted_is_handled_reported_or_handed_back_in_order(plan in plans()) {
        paused_runtime().block_on(check(plan));
    }
}
