//! Settings, and what the types ask of their users.

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use collapse_runtime::flusher::Builder;
use collapse_runtime::{Batch, Flusher, Trigger};

use crate::backend::*;

fn builder() -> Builder<u32> {
    Flusher::builder().name("audit")
}

fn refusal(builder: Builder<u32>) -> String {
    builder.build(|_| async { Ok(()) }).unwrap_err().to_string()
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    assert_eq!(
        refusal(builder().lanes(0)),
        "cannot build Flusher `audit`: `lanes` must be at least 1, but is 0"
    );
    for (builder, setting) in [
        (builder().name(""), "`name`"),
        (builder().lanes(1_000_000), "`lanes`"),
        (builder().max_batch_size(0), "`max_batch_size`"),
        (builder().max_batch_size(usize::MAX), "`max_batch_size`"),
        (builder().queue_capacity(0), "`queue_capacity`"),
        (builder().queue_capacity(usize::MAX), "`queue_capacity`"),
        (
            builder().lanes(64).queue_capacity(usize::MAX / 16),
            "`queue_capacity`",
        ),
        (builder().window(Duration::MAX), "`window`"),
        (builder().retries(1, Duration::MAX), "`backoff`"),
        (builder().max_backoff(Duration::MAX), "`max_backoff`"),
        (builder().max_batch_weight(0, |_| 1), "`max_batch_weight`"),
    ] {
        let message = refusal(builder);
        assert!(message.contains(setting), "{message}");
    }
}

#[test]
fn building_needs_a_runtime_with_timers() {
    assert!(refusal(builder()).contains("inside a tokio runtime"));

    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let _current = runtime.enter();
    assert!(refusal(builder()).contains("`enable_time`"));
}

#[tokio::test(start_paused = true)]
async fn limits_beyond_any_memory_allocate_nothing() {
    let (backend, huge) = (Backend::instant(), usize::MAX / 64);
    let flusher = backend.behind(batches_of(huge).queue_capacity(huge).lanes(2));
    flusher.push(1).await.unwrap();
    flusher.shutdown().await.unwrap();

    assert_eq!(backend.batches(), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn items_need_only_be_send_and_errors_need_not_be_error() {
    struct Bare(Cell<u8>);
    fn shareable(_: &(impl Clone + Send + Sync + 'static)) {}
    async fn sendable<F: Future + Send>(future: F) -> F::Output {
        future.await
    }
    let flusher = Flusher::builder()
        .build(|batch: Batch<Bare>| async move {
            let sum: u8 = batch.into_iter().map(|item| item.0.get()).sum();
            anyhow::ensure!(sum > 0, anyhow::anyhow!("no rows").context("cannot insert"));
            Ok(sum)
        })
        .unwrap();
    shareable(&flusher);

    sendable(flusher.push(Bare(1.into()))).await.unwrap();
    assert_eq!(
        *sendable(flusher.submit(Bare(2.into()))).await.unwrap().0,
        3
    );
    sendable(flusher.flush()).await.unwrap();
    let error: Box<dyn Error> = flusher.submit(Bare(0.into())).await.unwrap_err().into();
    assert_eq!(
        error.to_string(),
        "the handler failed: cannot insert: no rows"
    );
    sendable(flusher.shutdown()).await.unwrap_err();
    sendable(flusher.shutdown_timeout(HOUR)).await.unwrap_err();
}

#[tokio::test]
async fn options_that_would_do_nothing_or_break_a_keys_order_are_refused() {
    let retrying = || builder().retries(1, ms(1));
    let rejecting = |builder: Builder<u32>| builder.reject_items(|(), _| None);
    for (builder, reason) in [
        (builder().retry_if(|_| true), "without `retries`"),
        (
            rejecting(builder()).retry_rejected_if(|_| true),
            "without `retries`",
        ),
        (
            retrying().retry_rejected_if(|_| true),
            "without `reject_items`",
        ),
        (
            rejecting(retrying())
                .retry_rejected_if(|_| true)
                .route_by(|item| *item),
            "whose order `route_by` promises",
        ),
    ] {
        let message = refusal(builder);
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_batch_can_be_built_to_test_a_handler_but_not_an_empty_one() {
    let batch = Batch::new([1, 2]).with_lane(3).with_trigger(Trigger::Flush);
    assert_eq!((batch.lane(), batch.trigger()), (3, Trigger::Flush));
    assert_eq!(batch.into_vec(), [1, 2]);
    std::panic::catch_unwind(|| Batch::<u8>::new([])).unwrap_err();
}
