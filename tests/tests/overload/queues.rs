//! Callers that queue for a fallback slot.

use std::time::Duration;

use collapse_runtime::{Settings, request_collapser};
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

const BODY: Duration = Duration::from_millis(100);

/// Returns its key, and when its body began.
#[request_collapser(batch = "find_nothing", max_concurrent_fallbacks = 64, name = "queued")]
async fn queued(id: u32) -> (u32, Instant) {
    let began = Instant::now();
    sleep(BODY).await;
    (id, began)
}

async fn find_nothing(_: &[u32]) -> Vec<(u32, (u32, Instant))> {
    Vec::new()
}

#[tokio::test(start_paused = true)]
async fn a_raised_limit_drains_the_queue_in_order() {
    // 64 slots serve 640 of the 1,000 calls a second, so about 720 wait when the limit is raised.
    let (start, mut calls) = (Instant::now(), Vec::new());
    for id in 0..4000 {
        if id == 2000 {
            let raised = Settings::new().max_concurrent_fallbacks(2000);
            raised.apply_to("queued").unwrap();
        }
        calls.push(tokio::spawn(queued(id)));
        sleep(Duration::from_millis(1)).await;
    }
    let answers = timeout(2 * BODY, join_all(calls))
        .await
        .expect("some still wait");
    let (ids, began): (Vec<_>, Vec<_>) = answers.into_iter().map(Result::unwrap).unzip();

    assert!(ids.into_iter().eq(0..4000));
    assert!(began.is_sorted(), "a caller was overtaken");
    let raised_at = start + Duration::from_secs(2);
    assert!(began[1500] >= raised_at, "nobody was queueing");
    assert!(began[1999] <= raised_at + BODY, "the queue drained slowly");
}
