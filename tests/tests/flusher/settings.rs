//! Numbers that change while a Flusher runs. Settings belong to the process, so each test has a name.

use collapse_runtime::Trigger::{Size, Time};
use collapse_runtime::settings::FlusherSettings;
use futures::poll;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use crate::backend::*;

const UNSET: FlusherSettings = FlusherSettings::new();

/// Pushes until it is refused, with no chance for a batch to leave.
fn fill(flusher: &Numbers) -> usize {
    (0..1000)
        .take_while(|item| flusher.try_push(*item).is_ok())
        .count()
}

#[tokio::test(start_paused = true)]
async fn apply_before_and_after_building_and_can_be_undone() {
    UNSET.max_batch_size(2).apply_to("resized").unwrap();
    let backend = Backend::instant();
    let builder = batches_of(3).name("resized").max_batch_weight(99, |_| 10);
    let flusher = backend.behind(builder);
    for next in [UNSET.max_batch_weight(10), UNSET, UNSET] {
        push_all(&flusher, 1..=3).await;
        flusher.flush().await.unwrap();
        next.apply_to("resized").unwrap();
    }

    let sizes = Vec::from_iter(backend.batches().iter().map(Vec::len));
    assert_eq!(sizes, [2, 1, 1, 1, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_batch_that_is_gathering_takes_a_new_window_or_size() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(9).name("gathering").window(ms(50)));
    for settings in [
        UNSET.window_ms(80),
        UNSET.window_ms(20),
        UNSET.max_batch_size(1),
    ] {
        push_all(&flusher, [1, 2]).await;
        sleep(ms(10)).await;
        settings.apply_to("gathering").unwrap();
        sleep(ms(90)).await;
    }

    let left = [(80, Time), (120, Time), (210, Size)];
    assert_eq!(
        backend.timeline(),
        left.map(|(at, why)| (at, why, vec![1, 2]))
    );
}

#[tokio::test(start_paused = true)]
async fn a_higher_capacity_lets_a_waiting_producer_in() {
    let flusher = Backend::instant().behind(batches_of(1).name("grown").queue_capacity(1));
    push_all(&flusher, [HANGS, 2]).await;
    let mut waiting = Box::pin(flusher.push(3));
    assert!(poll!(&mut waiting).is_pending());
    UNSET.queue_capacity(5).apply_to("grown").unwrap();

    assert!(poll!(&mut waiting).is_ready());
    assert_eq!(fill(&flusher), 3);
}

#[tokio::test(start_paused = true)]
async fn a_lower_capacity_drops_nothing_and_holds_once_the_queue_has_drained() {
    for (name, lanes, is_routed) in [("one", 1, false), ("pooled", 3, false), ("routed", 3, true)] {
        let mut builder = batches_of(4).name(name).queue_capacity(8).lanes(lanes);
        if is_routed {
            builder = builder.route_by(|_| ());
        }
        let lanes_used = if is_routed { 1 } else { lanes };
        let flusher = Backend::taking(ms(10)).behind(builder);
        assert_eq!(fill(&flusher), 8 * lanes_used);
        UNSET.queue_capacity(2).apply_to(name).unwrap();
        settle().await;
        assert_eq!(fill(&flusher), 0, "{name}");

        flusher.flush().await.unwrap();
        assert_eq!(flusher.stats().handled as usize, 8 * lanes_used);
        assert_eq!(fill(&flusher), 2 * lanes_used, "{name}");
        UNSET.apply_to(name).unwrap();
        assert_eq!(fill(&flusher), 6 * lanes_used, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn new_retries_reach_a_batch_that_is_being_retried() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(1).name("retried").retries(1, ms(100)));
    flusher.push(FAILS).await.unwrap();
    settle().await;
    let settings = UNSET.retries(3).backoff_ms(10).max_backoff_ms(30);
    settings.apply_to("retried").unwrap();
    flusher.flush().await.unwrap_err();

    let times = Vec::from_iter(backend.calls().iter().map(|call| call.at_ms));
    assert_eq!(times, [0, 100, 120, 150]);
}

#[tokio::test(start_paused = true)]
async fn settings_never_repeat_a_handler_that_was_built_without_retries() {
    UNSET.retries(3).apply_to("once").unwrap();
    let (backend, dead) = (Backend::instant(), DeadLetters::default());
    let flusher = backend.behind(dead.attach(batches_of(1).name("once")));
    flusher.submit(FAILS).await.unwrap_err();

    assert_eq!(backend.batches(), [[FAILS]]);
}

#[tokio::test(start_paused = true)]
async fn huge_values_mean_no_limit() {
    let backend = Backend::failing_first(1);
    let flusher = backend.behind(batches_of(1).name("huge").lanes(2).retries(0, ms(1)));
    let sizes = UNSET.max_batch_size(usize::MAX).queue_capacity(usize::MAX);
    let times = sizes.window_ms(u64::MAX).backoff_ms(u64::MAX);
    times.retries(u32::MAX).apply_to("huge").unwrap();
    assert_eq!(fill(&flusher), 1000);
    settle().await;
    flusher.shutdown().await.unwrap();

    assert_eq!(backend.batches().len(), 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn producers_racing_changes_and_halving_lose_nothing() {
    let backend = Backend::instant();
    let builder = batches_of(4).name("raced").lanes(3).window(ms(0));
    let flusher = backend.behind(builder.split_if(|_| true));
    let mut producers = JoinSet::new();
    for first in [0, 1000, 2000, 3000] {
        let flusher = flusher.clone();
        let with_bad = |item| [item].into_iter().chain((item % 50 == 0).then_some(FAILS));
        let items = Vec::from_iter((first..first + 1000).flat_map(with_bad));
        producers.spawn(async move { push_all(&flusher, items).await });
    }
    for capacity in [1, 9, 2, 30].into_iter().cycle() {
        UNSET.queue_capacity(capacity).apply_to("raced").unwrap();
        yield_now().await;
        if flusher.stats().accepted == 4080 {
            break;
        }
    }
    producers.join_all().await;
    assert_eq!(flusher.flush().await.unwrap_err().failed(), 80);
    let mut written = backend.batches();
    written.retain(|batch| !batch.contains(&FAILS));
    let mut written = written.concat();
    written.sort_unstable();
    assert_eq!(written, Vec::from_iter(0..4000));
}
