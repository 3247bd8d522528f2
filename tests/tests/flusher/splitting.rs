//! `split_if`: halving a batch until the items at fault fail alone.

use collapse_runtime::flusher::{Builder, SubmitError};
use futures::future::join_all;
use tokio::time::sleep;

use crate::backend::*;

fn splitting(size: usize) -> Builder<u32, Vec<u32>, String> {
    batches_of(size).split_if(|error| error == "disk full")
}

#[tokio::test(start_paused = true)]
async fn halves_go_in_order_at_once_and_before_newer_items() {
    let (backend, dead) = (Backend::instant(), DeadLetters::default());
    let flusher = backend.behind(dead.attach(splitting(4).retries(3, HOUR)));
    push_all(&flusher, [1, FAILS, 3, 4, 5]).await;

    assert_eq!(flusher.flush().await.unwrap_err().failed(), 1);
    let expected: [&[u32]; 6] = [
        &[1, FAILS, 3, 4],
        &[1, FAILS],
        &[1],
        &[FAILS],
        &[3, 4],
        &[5],
    ];
    assert_eq!(backend.batches(), expected);
    assert_eq!(backend.now_ms(), 0);
    assert_eq!(
        dead.all(),
        [(vec![FAILS], "the handler failed: disk full".into())]
    );
}

#[tokio::test(start_paused = true)]
async fn submit_gets_the_output_of_its_half_as_soon_as_that_ends() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(splitting(4));
    let submit = async |item| {
        let result = flusher.submit(item).await.ok();
        let result = result.map(|(half, index)| (half.to_vec(), index));
        (result, backend.now_ms())
    };

    assert_eq!(
        join_all([1, 2, FAILS, 4].map(submit)).await,
        [
            (Some((vec![1, 2], 0)), 20),
            (Some((vec![1, 2], 1)), 20),
            (None, 40),
            (Some((vec![4], 0)), 50),
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn one_bad_item_in_512_costs_18_more_calls_and_fails_no_other() {
    let backend = Backend::instant();
    let flusher = backend.behind(splitting(512));
    push_all(&flusher, (0..300).chain([FAILS]).chain(300..511)).await;
    flusher.flush().await.unwrap_err();

    let mut batches = backend.batches();
    assert_eq!(batches.len(), 19);
    batches.retain(|batch| !batch.contains(&FAILS));
    assert_eq!(batches.concat(), Vec::from_iter(0..511));
}

#[tokio::test(start_paused = true)]
async fn neither_another_error_nor_a_panic_is_split() {
    for (bad, builder) in [
        (FAILS, batches_of(2).split_if(|_| false)),
        (PANICS, batches_of(2).split_if(|_| true)),
    ] {
        let backend = Backend::instant();
        let flusher = backend.behind(builder);
        push_all(&flusher, [1, bad]).await;

        assert_eq!(flusher.flush().await.unwrap_err().failed(), 2);
        assert_eq!(backend.batches(), [[1, bad]]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_item_is_retried_only_if_retry_if_asks() {
    let backend = Backend::instant();
    let flusher = backend.behind(splitting(2).retries(1, ms(10)).retry_if(|_| true));
    push_all(&flusher, [FAILS, 2]).await;
    flusher.flush().await.unwrap_err();

    let expected: [&[u32]; 4] = [&[FAILS, 2], &[FAILS], &[FAILS], &[2]];
    assert_eq!(backend.batches(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_flush_that_begins_between_the_halves_waits_for_the_last() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(splitting(4));
    push_all(&flusher, [1, 2, FAILS, 4]).await;
    sleep(ms(15)).await;

    assert_eq!(flusher.stats().in_flight, 4);
    assert_eq!(flusher.flush().await.unwrap_err().failed(), 1);
    assert_eq!(backend.now_ms(), 50);
}

#[tokio::test(start_paused = true)]
async fn shutdown_timeout_hands_back_the_halves_that_have_not_started() {
    let backend = Backend::taking(ms(10));
    let flusher = backend.behind(splitting(4));
    let submits = join_all([1, FAILS, 3, 4, 5].map(|item| flusher.submit(item)));
    let (results, shutdown) = tokio::join!(biased; submits, flusher.shutdown_timeout(ms(25)));

    let error = shutdown.unwrap_err();
    assert_eq!(error.in_flight(), 1);
    assert_eq!(error.into_inner(), [FAILS, 3, 4, 5]);
    assert!(results[0].is_ok());
    let is_abandoned = |result| matches!(result, &Err(SubmitError::Abandoned));
    assert!(results[1..].iter().all(is_abandoned));
    assert_eq!(backend.batches().len(), 3);
}
