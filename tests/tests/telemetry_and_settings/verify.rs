//! `verify`: a sample of calls also runs the body, and compares.

use collapse_runtime::{Settings, request_collapser, request_scope, stats, testing};
use futures::future::join_all;

use crate::support::tracing::{install, warnings};
use crate::support::{Answer, Backend, Fault, ask, collapsed};

/// `verified` and `mismatches`.
fn counts(name: &str) -> (u64, u64) {
    let stats = stats::function(name).unwrap();
    (stats.verified, stats.mismatches)
}

#[tokio::test(start_paused = true)]
async fn one_call_in_n_also_runs_the_body() {
    collapsed!(get, name = "sampled", verify = 4);
    let backend = Backend::new();
    ask(0..12, |id| get(&backend, id)).await;
    assert_eq!(backend.batch_sizes(), [12]);
    assert_eq!(backend.bodies().len(), 3);
    assert_eq!(counts("sampled"), (3, 0));
    assert!(warnings().is_empty());
    let line = stats::function("sampled").unwrap().to_string();
    assert!(
        line.ends_with("fallbacks 0, verified 3 (mismatches 0)"),
        "{line}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_sample_reaches_every_call_of_a_request_that_repeats() {
    collapsed!(get, verify = 4);
    let backend = Backend::new();
    for _ in 0..40 {
        ask(0..4, |id| get(&backend, id)).await;
    }
    let mut bodies = backend.bodies();
    assert_eq!(bodies.len(), 40);
    bodies.dedup();
    assert_eq!(bodies, [0, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_setting_rolls_it_out_from_all_to_a_sample_to_off() {
    collapsed!(get, name = "rolled_out", verify = 0);
    collapsed!(compiled_without, name = "rolled_out");
    let backend = Backend::new();
    for (setting, bodies) in [(None, 0), (Some(1), 10), (Some(5), 2), (Some(0), 0)] {
        let mut settings = Settings::new();
        settings.verify = setting;
        settings.apply_to("rolled_out").unwrap();
        ask(0..10, |id| get(&backend, id)).await;
        ask(0..10, |id| compiled_without(&backend, id)).await;
        assert_eq!(backend.batch_sizes(), [10, 10]);
        assert_eq!(backend.bodies().len(), bodies);
    }
    assert_eq!(counts("rolled_out"), (12, 0));
}

/// What the batch says of a key is its tens, and what the body says is its units.
fn scripted(digit: u32) -> Result<Option<&'static str>, String> {
    match digit {
        1 => Ok(Some("secret one")),
        2 => Ok(Some("secret two")),
        3 => Ok(None),
        _ => Err("secret error".to_owned()),
    }
}

#[tokio::test(start_paused = true)]
async fn a_mismatch_gives_the_bodys_answer_and_is_logged_without_values() {
    #[request_collapser(batch = async |ids| vec![scripted(ids[0] / 10)], positional, verify = 1, name = "scripted")]
    async fn get(id: u32) -> Result<Option<&'static str>, String> {
        scripted(id % 10)
    }

    install();
    for id in [11, 33, 44, 12, 13, 14, 31, 41] {
        assert_eq!(get(id).await, scripted(id % 10));
    }
    assert_eq!(counts("scripted"), (8, 5));
    let logged = warnings().into_iter().map(|entry| {
        assert_eq!(
            Vec::from_iter(entry.fields.keys()),
            [&"batch", &"body", &"message", &"name"]
        );
        assert_eq!(entry.fields["message"], "the batch and the body disagree");
        format!("{}, {}", entry.fields["batch"], entry.fields["body"])
    });
    assert_eq!(
        Vec::from_iter(logged),
        [
            "a value, another value",
            "a value, nothing",
            "a value, an error",
            "nothing, a value",
            "an error, a value"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn many_mismatches_are_all_counted_but_do_not_flood_the_log() {
    #[request_collapser(batch = async |ids| vec![0; ids.len()], positional, verify = 1, name = "always_wrong")]
    async fn get(id: u32) -> u32 {
        id
    }

    install();
    assert_eq!(join_all((1..=400).map(get)).await, Vec::from_iter(1..=400));
    assert_eq!(counts("always_wrong"), (400, 400));
    assert!((1..=20).contains(&warnings().len()));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_not_run_twice_or_compared() {
    collapsed!(get, name = "falls_back", verify = 1);
    for fault in Fault::OF_BATCH {
        let backend = Backend::with(fault);
        ask([1, 2], |id| get(&backend, id)).await;
        assert_eq!(backend.bodies(), [1, 2], "{fault:?}");
    }
    assert_eq!(counts("falls_back"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_sampled_call_gets_the_bodys_answer_in_place_of_an_options_error() {
    collapsed!(
        get,
        name = "overruled",
        verify = 1,
        on_error = |error| error.clone(),
        on_timeout = || "late".to_owned(),
        on_missing = || "absent".to_owned()
    );
    for fault in [Fault::Error, Fault::Hang, Fault::NoRows] {
        let backend = Backend::with(fault);
        ask([1], |id| get(&backend, id)).await;
        assert_eq!(
            (backend.batch_sizes(), backend.bodies()),
            (vec![1], vec![1])
        );
    }
    // Only the batch without rows gave an answer to compare.
    assert_eq!(counts("overruled"), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_request_cache_keeps_the_bodys_answer() {
    #[request_collapser(batch = async |_| vec![0], positional, context(backend), scope = global, request_cache, verify = 1, name = "cached_check")]
    async fn get(backend: &Backend, id: u32) -> Answer {
        backend.one(id).await
    }

    let backend = Backend::new();
    request_scope(async {
        ask([1], |id| get(&backend, id)).await;
        ask([1], |id| get(&backend, id)).await;
    })
    .await;
    assert_eq!(backend.bodies(), [1]);
    assert_eq!(counts("cached_check"), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_error_need_not_be_send_or_comparable() {
    #[request_collapser(batch = async |ids| ids, positional, verify = 1, name = "local_error")]
    async fn get(id: u32) -> Result<u32, Box<dyn std::error::Error>> {
        tokio::task::yield_now().await;
        Ok(id)
    }

    install();
    assert_eq!(
        tokio::spawn(async { get(1).await.ok() }).await.unwrap(),
        Some(1)
    );
    assert_eq!(counts("local_error"), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_comparison_that_panics_is_a_mismatch_and_spares_the_caller() {
    #[derive(Clone)]
    struct Touchy(u32);

    impl PartialEq for Touchy {
        fn eq(&self, _: &Self) -> bool {
            std::panic::resume_unwind(Box::new("a bug"))
        }
    }

    #[request_collapser(batch = async |_| vec![Touchy(0)], positional, verify = 1, name = "touchy", spawn)]
    async fn get(id: u32) -> Touchy {
        Touchy(id)
    }

    install();
    assert_eq!(get(7).await.0, 7);
    assert_eq!(counts("touchy"), (1, 1));
}

#[test]
fn the_setting_loads_from_a_file() {
    assert_eq!(
        toml::from_str("verify = 100"),
        Ok(Settings::new().verify(100))
    );
    let error = serde_json::from_str::<Settings>(r#"{"verify": true}"#).unwrap_err();
    assert!(error.to_string().contains("`verify`"), "{error}");
}

/// Asks for five rows each of 300 owners, from a backend that cuts its replies at 1,000 rows.
macro_rules! ask_a_capped_backend {
    ($name:literal) => {{
        fn rows(owners: &[u32]) -> Vec<u32> {
            let rows = owners.iter().flat_map(|owner| [*owner; 5]);
            rows.take(1000).collect()
        }

        #[request_collapser(batch = async |owners| rows(&owners), group_by = |row| row, verify = 1, name = $name)]
        async fn rows_of(owner: u32) -> Vec<u32> {
            rows(&[owner])
        }

        join_all((0..300).map(rows_of))
    }};
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_reply_that_was_cut_short() {
    let lists = ask_a_capped_backend!("capped").await;
    assert!(lists.iter().all(|list| list.len() == 5));
    assert_eq!(counts("capped"), (300, 100));
}

#[tokio::test(start_paused = true)]
#[should_panic = "failed under a strict watch: it gave a value where the body gave another value"]
async fn a_mismatch_fails_a_strict_watch() {
    let _watch = testing::strict();
    ask_a_capped_backend!("capped_strictly").await;
}
