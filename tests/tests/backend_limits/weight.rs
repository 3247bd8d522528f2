//! `weight` and `max_batch_weight`.

use collapse_runtime::{Settings, request_collapser};
use collapse_tests::backend::Act::Succeed;

use crate::api::{Api, answers, measuring};

#[tokio::test(start_paused = true)]
async fn no_batch_outweighs_the_limit_and_a_heavier_key_goes_alone() {
    measuring!(len(text), weight = text.len(), max_batch_weight = 5);
    let api = Api::new(Succeed(10));
    let found = answers(api.clients("aa bbb c dd eeeeeee f", len)).await;
    assert_eq!(found, [2, 3, 1, 2, 7, 1].map(Ok));
    let mut batches = api.batches.take();
    batches.sort();
    assert_eq!(batches, ["aa bbb", "c dd", "eeeeeee", "f"]);
    assert!(api.bodies.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_key_weighs_once_however_many_ask_for_it() {
    measuring!(len(text), weight = text.len(), max_batch_weight = 6);
    let api = Api::new(Succeed(10));
    let found = answers(api.clients("aaaa aaaa aaaa b", len)).await;
    assert_eq!(found, [4, 4, 4, 1].map(Ok));
    assert_eq!(api.batches.take(), ["aaaa b"]);
}

#[tokio::test(start_paused = true)]
async fn the_number_of_keys_is_still_limited() {
    measuring!(
        len(text),
        weight = 0,
        max_batch_weight = 1,
        max_batch_size = 2
    );
    let api = Api::new(Succeed(10));
    answers(api.clients("a b c", len)).await;
    assert_eq!(api.batches.take(), ["a b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn the_greatest_weights_do_not_overflow() {
    measuring!(
        len(text),
        weight = usize::MAX - 2,
        max_batch_weight = usize::MAX - 1
    );
    let api = Api::new(Succeed(10));
    answers(api.clients("a b", len)).await;
    assert_eq!(api.batches.take(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn the_limit_is_a_live_setting_of_a_function_that_has_a_weight() {
    measuring!(weighed(text), name = "weighed", weight = text.len());
    measuring!(unweighed(text), name = "weighed");
    let api = Api::new(Succeed(10));
    answers(api.clients("aa bb cc", weighed)).await;
    assert_eq!(api.batches.take(), ["aa bb cc"]);

    let settings = Settings::new().max_batch_weight(2);
    settings.apply_to("weighed").unwrap();
    answers(api.clients("aa bb cc", weighed)).await;
    assert_eq!(api.batches.take(), ["aa", "bb", "cc"]);
    answers(api.clients("aa bb cc", unweighed)).await;
    assert_eq!(api.batches.take(), ["aa bb cc"]);
}

#[tokio::test(start_paused = true)]
async fn a_weight_may_read_any_argument() {
    #[request_collapser(batch = async |keys| vec![keys.len(); keys.len()], positional, key = rows, weight = rows * columns * bytes, max_batch_weight = 50)]
    async fn batch_size((rows, columns): (usize, usize), bytes: usize) -> usize {
        unreachable!("{rows} {columns} {bytes} is in the batch")
    }

    let sizes = tokio::join!(
        batch_size((1, 2), 4),
        batch_size((3, 3), 4),
        batch_size((2, 1), 4)
    );
    assert_eq!(sizes, (2, 2, 1));
}
