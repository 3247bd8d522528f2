//! Seeded random callers and faults, checked against the promises.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use collapse_runtime::{Settings, stats, write_collapser};
use futures::FutureExt;
use futures::future::maybe_done;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::runtime::Builder;
use tokio::time::{sleep, timeout};

use crate::table::*;

const NAME: &str = "properties";
const MAX_WAIT_MS: u64 = 20;
/// Longer than any scenario.
const FOR_EVER: u64 = 100_000;

inserting!(insert, name = NAME);

/// Ids with one remainder are for one row.
const ROWS: u32 = 5;

/// The rows that a batch function has now, and so no other may have.
#[derive(Clone, Default)]
struct Locks(Arc<Mutex<HashSet<u32>>>);

#[write_collapser(
    batch = |rows| add_all(&table, &locks, rows),
    context(table, locks),
    scope = global,
    unique_by = row.0 % ROWS,
    row_key = |answer| answer / 10 % ROWS,
    split_if = Error::is_refusal,
    name = NAME
)]
async fn add(table: Table, locks: Locks, row: Row) -> Answer {
    drop(locks);
    table.one(row).await
}

/// A broken promise panics, and `check` can explain no panic that the script did not ask for.
async fn add_all(table: &Table, locks: &Locks, items: &[Row]) -> Result<Vec<u32>, Error> {
    let rows = Vec::from_iter(items.iter().map(|item| item.0 % ROWS));
    assert!(rows.is_sorted());
    assert!(rows.iter().all(|row| locks.0.lock().unwrap().insert(*row)));
    let answers = AssertUnwindSafe(table.many(items)).catch_unwind().await;
    locks.0.lock().unwrap().retain(|row| !rows.contains(row));
    let answers = answers.unwrap_or_else(|panic| resume_unwind(panic))?;
    Ok(answers.into_iter().rev().collect())
}

#[derive(Clone, Copy, Debug)]
struct Caller {
    is_bad: bool,
    arrives: u64,
    /// It is not polled for this long after it joins.
    stalls: u64,
    /// It is dropped this long after that.
    patience: u64,
}

#[derive(Debug, PartialEq)]
enum Ending {
    Answered(Answer),
    Panicked,
    /// Whether the table had been sent its item by then.
    Left {
        was_sent: bool,
    },
}

fn caller() -> impl Strategy<Value = Caller> {
    let stalls = prop_oneof![4 => Just(0), 1 => 0..50_u64];
    let patience = prop_oneof![2 => Just(FOR_EVER), 1 => 0..40_u64];
    let parts = (prop::bool::weighted(0.15), 0..30_u64, stalls, patience);
    parts.prop_map(|(is_bad, arrives, stalls, patience)| Caller {
        is_bad,
        arrives,
        stalls,
        patience,
    })
}

fn act() -> impl Strategy<Value = Act> {
    let time = || 0..2 * MAX_WAIT_MS;
    prop_oneof![8 => time().prop_map(Succeed), 1 => time().prop_map(Fail), 1 => time().prop_map(Panic)]
}

fn limits() -> impl Strategy<Value = Settings> {
    let numbers = (
        1..12_usize,
        prop::option::weighted(0.4, 1..3_usize),
        prop::option::weighted(0.4, 1..4_usize),
        prop::option::weighted(0.3, 0..10_u64),
    );
    numbers.prop_map(|(size, batches, fallbacks, window_ms)| {
        let mut settings = Settings::new()
            .max_wait_ms(MAX_WAIT_MS)
            .max_batch_size(size);
        settings.window_ms = window_ms;
        settings.max_concurrent_batches = batches;
        settings.max_concurrent_fallbacks = fallbacks;
        settings
    })
}

/// What each batch that held `id` was sent, and what it did.
fn batches_with(table: &Table, id: u32) -> Vec<(Vec<u32>, Act)> {
    let pick = |ids: &Vec<u32>, act| ids.contains(&id).then(|| (ids.clone(), act));
    table.batches.log(pick)
}

fn bodies_for(table: &Table, id: u32) -> usize {
    table
        .bodies
        .log(|asked, _| (*asked == id).then_some(()))
        .len()
}

/// With `locks`, the write is the one that has `unique_by`.
async fn play(table: Table, locks: Option<Locks>, id: u32, caller: Caller) -> Ending {
    sleep(ms(caller.arrives)).await;
    let call = match locks {
        Some(locks) => add(table.clone(), locks, Row(id)).boxed(),
        None => insert(table.clone(), Row(id)).boxed(),
    };
    let mut call = pin!(maybe_done(AssertUnwindSafe(call).catch_unwind()));
    _ = futures::poll!(&mut call);
    sleep(ms(caller.stalls)).await;
    match timeout(ms(caller.patience), &mut call)
        .await
        .ok()
        .and(call.take_output())
    {
        Some(Ok(answer)) => Ending::Answered(answer),
        Some(Err(_)) => Ending::Panicked,
        None => Ending::Left {
            was_sent: batches_with(&table, id).len() + bodies_for(&table, id) > 0,
        },
    }
}

fn check(table: &Table, id: u32, caller: Caller, ending: &Ending) {
    let (batches, bodies) = (batches_with(table, id), bodies_for(table, id));
    let is_written = table.rows().contains(&id);
    let is_refusal = |(ids, act): &(Vec<u32>, Act)| {
        matches!(act, Succeed(_)) && ids.iter().any(|id| is_bad(*id))
    };
    // Only a refusal may be followed by another send, or by the body.
    let last = batches.iter().position(|batch| !is_refusal(batch));
    assert!(bodies <= 1 && last.is_none_or(|last| last + 1 == batches.len() && bodies == 0));

    match (ending, last.map(|last| batches[last].1)) {
        (Ending::Answered(Ok(value)), None | Some(Succeed(_))) => {
            assert!(is_written && *value == id * 10)
        }
        (Ending::Answered(Err(Error::Refused(bad))), None) => assert!(*bad == id && bodies == 1),
        (Ending::Answered(Err(Error::Broken)), Some(Fail(_)))
        | (Ending::Panicked, Some(Panic(_))) => {}
        (Ending::Left { .. }, _) if caller.patience == FOR_EVER => panic!("{id} hung"),
        (Ending::Left { was_sent: false }, _) => assert!(batches.is_empty() && bodies == 0),
        (Ending::Left { was_sent: true }, Some(Fail(_) | Panic(_))) => {}
        (Ending::Left { was_sent: true }, _) => assert_eq!(is_written, !caller.is_bad),
        unexplained => panic!("{id} ended as {unexplained:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_is_written_twice_and_each_ending_is_true(
        callers in vec(caller(), 1..24),
        acts in vec(act(), 1..12),
        body_ms in 0..30_u64,
        limits in limits(),
        is_unique: bool,
    ) {
        limits.clone().apply_to(NAME).unwrap();
        let table = Table::new(&acts);
        let locks = is_unique.then(Locks::default);
        table.bodies.switch_to(Succeed(body_ms));
        let id_of = |(index, caller): (u32, &Caller)| if caller.is_bad { 101 + 2 * index } else { index };
        let ids: Vec<u32> = (0..).zip(&callers).map(id_of).collect();

        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let endings = runtime.block_on(async {
            let start = |(id, caller): (&u32, &Caller)| tokio::spawn(play(table.clone(), locks.clone(), *id, *caller));
            let endings = futures::future::try_join_all(ids.iter().zip(&callers).map(start)).await;
            sleep(ms(FOR_EVER)).await;
            endings.unwrap()
        });

        for ((id, caller), ending) in ids.iter().zip(callers).zip(&endings) {
            check(&table, *id, caller, ending);
        }
        let rows = table.rows();
        prop_assert_eq!(rows.len(), HashSet::<_>::from_iter(&rows).len());
        // Apart from the items whose fate no caller knows, the store is the sum of the `Ok`s.
        let sums = |ids: &mut dyn Iterator<Item = u32>| ids.fold(HashMap::new(), |mut sums, id| {
            *sums.entry(id % ROWS).or_insert(0) += id + 1;
            sums
        });
        let is_known = |id: &u32| ids.iter().zip(&endings).any(|(other, ending)| {
            other == id && matches!(ending, Ending::Answered(Ok(_) | Err(Error::Refused(_))))
        });
        let mut acknowledged = endings.iter().filter_map(|ending| match ending {
            Ending::Answered(Ok(answer)) => Some(answer / 10),
            _ => None,
        });
        prop_assert_eq!(sums(&mut rows.iter().copied().filter(is_known)), sums(&mut acknowledged));
        let sizes = 1..=limits.max_batch_size.unwrap();
        prop_assert!(table.batches.take().iter().all(|ids| sizes.contains(&ids.len())));
        prop_assert_eq!(runtime.metrics().num_alive_tasks(), 0);
        prop_assert_eq!(stats::function(NAME).unwrap().queue_depth, 0);
    }
}
