//! Annotated functions that call annotated functions.

use std::time::Duration;

use collapse_runtime::request_collapser;
use collapse_tests::arena::MAX_WAIT_MS;
use futures::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep};

/// How long 1,000 callers take, each in a task of its own. Each must get its own number back.
async fn time_callers<F>(call: impl Fn(u32) -> F) -> Duration
where
    F: Future<Output = u32> + Send + 'static,
{
    let start = Instant::now();
    let answers = join_all((0..1000).map(call).map(tokio::spawn)).await;
    assert!(answers.into_iter().map(Result::unwrap).eq(0..1000));
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_body_that_calls_its_own_function_does_not_queue_behind_itself() {
    #[request_collapser(batch = "find_nothing")]
    async fn root(tree: u32, depth: u32) -> u32 {
        sleep(Duration::from_millis(5)).await;
        match depth {
            0 => tree,
            _ => boxed_root(tree, depth - 1).await,
        }
    }

    fn boxed_root(tree: u32, depth: u32) -> BoxFuture<'static, u32> {
        Box::pin(root(tree, depth))
    }

    async fn find_nothing(_: &[(u32, u32)]) -> Vec<((u32, u32), u32)> {
        sleep(Duration::from_millis(1)).await;
        Vec::new()
    }

    // Direct calls take 105 ms.
    let took = time_callers(|tree| root(tree, 20)).await;
    assert!(took < Duration::from_secs(1), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn two_stages_that_together_outlast_the_wait_are_no_worse() {
    const STAGE: Duration = Duration::from_millis(260);

    #[request_collapser(batch = "first_of_many", positional)]
    async fn first(id: u32) -> u32 {
        sleep(STAGE).await;
        second(id).await
    }

    async fn first_of_many(ids: &[u32]) -> Vec<u32> {
        sleep(STAGE).await;
        join_all(ids.iter().copied().map(second)).await
    }

    #[request_collapser(batch = "second_of_many", positional)]
    async fn second(id: u32) -> u32 {
        second_of_many(&[id]).await[0]
    }

    async fn second_of_many(ids: &[u32]) -> Vec<u32> {
        sleep(STAGE).await;
        ids.to_vec()
    }

    let took = time_callers(first).await;
    assert!(
        took <= 2 * STAGE + Duration::from_millis(MAX_WAIT_MS),
        "{took:?}"
    );
}
