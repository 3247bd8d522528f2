//! Settings applied to one function by name.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use collapse_runtime::settings::{Config, unmatched_names};
use collapse_runtime::{Settings, request_collapser, request_scope, stats};
use tokio::time::sleep;

use crate::support::tracing::warnings;
use crate::support::{Backend, Fault, LATENCY, ask, collapsed, ms};

#[tokio::test(start_paused = true)]
async fn apply_before_and_after_the_first_call_and_can_be_undone() {
    collapsed!(get, name = "resized", max_batch_size = 4);
    let backend = Backend::new();
    for (settings, sizes) in [
        (Settings::new().max_batch_size(2), [2, 2, 2].as_slice()),
        (Settings::new().max_batch_size(5), &[5, 1]),
        (Settings::new(), &[4, 2]),
    ] {
        settings.apply_to("resized").unwrap();
        ask(0..6, |id| get(&backend, id)).await;
        assert_eq!(backend.batch_sizes(), sizes);
    }
    assert_eq!(backend.bodies(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_time_and_limit_takes_effect() {
    collapsed!(get, name = "tuned", max_batch_size = 2);
    let backend = Backend::new();
    let time_with = async |settings: Settings, calls| {
        settings.apply_to("tuned").unwrap();
        ask(0..calls, |id| get(&backend, id)).await
    };
    let unset = Settings::new;
    assert_eq!(time_with(unset(), 6).await, LATENCY);
    assert_eq!(time_with(unset().window_ms(30), 1).await, ms(30) + LATENCY);
    assert_eq!(
        time_with(unset().max_concurrent_batches(1), 6).await,
        3 * LATENCY
    );
    assert_eq!(backend.bodies(), [0; 0]);

    backend.set_fault(Some(Fault::Hang));
    assert_eq!(
        time_with(unset().max_wait_ms(70), 1).await,
        ms(70) + LATENCY
    );
    let two_at_a_time = unset().max_concurrent_fallbacks(2);
    assert_eq!(time_with(two_at_a_time, 6).await, ms(500) + 3 * LATENCY);
    assert_eq!(backend.bodies(), [0, 0, 1, 2, 3, 4, 5]);
}

#[tokio::test(start_paused = true)]
async fn an_open_batch_keeps_its_settings_and_the_next_gets_the_new_ones() {
    collapsed!(get, name = "changed", window_ms = 100);
    let backend = Backend::new();
    let (first, _) = tokio::join!(ask([1], |id| get(&backend, id)), async {
        sleep(ms(20)).await;
        let settings = Settings::new().window_ms(5).max_batch_size(2);
        settings.apply_to("changed").unwrap();
        ask([2, 3], |id| get(&backend, id)).await
    });
    assert_eq!(first, ms(100) + LATENCY);
    assert_eq!(ask([4], |id| get(&backend, id)).await, ms(5) + LATENCY);
    assert_eq!(backend.batches(), [vec![1, 2, 3], vec![4]]);
}

#[tokio::test(start_paused = true)]
async fn switching_off_runs_the_body_and_lets_open_batches_finish() {
    collapsed!(get, name = "switched", window_ms = 100);
    let backend = Backend::new();
    let (_, direct) = tokio::join!(ask([1], |id| get(&backend, id)), async {
        sleep(ms(20)).await;
        Settings::new().enabled(false).apply_to("switched").unwrap();
        ask([2, 2], |id| get(&backend, id)).await
    });
    assert_eq!(direct, LATENCY);
    assert_eq!(
        (backend.batches(), backend.bodies()),
        (vec![vec![1]], vec![2, 2])
    );
    let stats = stats::function("switched").unwrap();
    assert_eq!((stats.calls, stats.fallbacks.total()), (1, 0));

    Settings::new().enabled(true).apply_to("switched").unwrap();
    ask([3, 4], |id| get(&backend, id)).await;
    assert_eq!(
        (backend.batches(), backend.bodies()),
        (vec![vec![3, 4]], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn switching_off_bypasses_the_request_cache() {
    collapsed!(get, name = "uncached", request_cache);
    let backend = Backend::new();
    request_scope(async {
        assert_eq!(get(&backend, 1).await, Ok(10));
        backend.write();
        Settings::new().enabled(false).apply_to("uncached").unwrap();
        assert_eq!(get(&backend, 1).await, Ok(11));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn switching_off_spares_the_key_its_hash() {
    #[derive(Clone, PartialEq, Eq)]
    struct Key(u8);

    impl Hash for Key {
        fn hash<H: Hasher>(&self, _: &mut H) {
            panic!("the key was hashed");
        }
    }

    #[request_collapser(batch = async |_| HashMap::<Key, u8>::new(), name = "unhashed")]
    async fn get(key: Key) -> u8 {
        key.0
    }

    Settings::new().enabled(false).apply_to("unhashed").unwrap();
    assert_eq!(get(Key(7)).await, 7);
}

#[tokio::test(start_paused = true)]
async fn an_invalid_value_is_named_and_leaves_the_old_settings() {
    collapsed!(get, name = "invalid", max_wait_ms = 50);
    let backend = Backend::new();
    Settings::new()
        .max_batch_size(2)
        .apply_to("invalid")
        .unwrap();
    ask([0], |id| get(&backend, id)).await;
    backend.batches();

    let valid = || Settings::new().max_batch_size(3);
    for (settings, field) in [
        (valid().max_wait_ms(0), "max_wait_ms"),
        (valid().max_batch_size(0), "max_batch_size"),
        (valid().max_concurrent_batches(0), "max_concurrent_batches"),
        (
            valid().max_concurrent_fallbacks(0),
            "max_concurrent_fallbacks",
        ),
        (valid().window_ms(80).max_wait_ms(80), "window_ms"),
        // Too long only for the attribute's `max_wait_ms`.
        (valid().window_ms(50), "window_ms"),
        (valid().window_ms(u64::MAX), "window_ms"),
    ] {
        let error = settings.apply_to("invalid").unwrap_err().to_string();
        let start = format!("invalid settings for `invalid`: `{field}` must be");
        assert!(error.starts_with(&start), "{error}");
        ask(0..4, |id| get(&backend, id)).await;
        assert_eq!(backend.batch_sizes(), [2, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_too_long_for_a_function_not_yet_seen_is_cut_with_a_warning() {
    collapsed!(get, name = "cut", max_wait_ms = 60);
    let backend = Backend::new();
    Settings::new().window_ms(100).apply_to("cut").unwrap();
    assert_eq!(ask([1], |id| get(&backend, id)).await, ms(30) + LATENCY);
    assert_eq!(backend.bodies(), [0; 0]);

    // Reloading the same file neither fails nor warns again.
    Settings::new().window_ms(100).apply_to("cut").unwrap();
    let [warning] = &warnings()[..] else {
        panic!("{:?}", warnings())
    };
    let fields = ["name", "window_ms", "max_wait_ms"].map(|field| &warning.fields[field]);
    assert_eq!(fields, ["cut", "100", "60"]);
}

#[tokio::test(start_paused = true)]
async fn huge_values_mean_no_limit() {
    collapsed!(get, name = "huge", max_concurrent_batches = 1);
    let backend = Backend::with(Fault::Error);
    let huge = Settings::new()
        .max_wait_ms(u64::MAX)
        .max_batch_size(usize::MAX)
        .max_concurrent_batches(usize::MAX - 1)
        .max_concurrent_fallbacks(usize::MAX);
    huge.clone().apply_to("huge").unwrap();
    let ids = (0..600).chain([0]);
    assert_eq!(ask(ids, |id| get(&backend, id)).await, 2 * LATENCY);
    assert_eq!(
        (backend.batch_sizes(), backend.bodies().len()),
        (vec![600], 600)
    );

    backend.set_fault(None);
    huge.window_ms(u64::MAX - 1).apply_to("huge").unwrap();
    let half_a_year = ms(365 * 12 * 60 * 60 * 1000);
    assert_eq!(
        ask([1], |id| get(&backend, id)).await,
        half_a_year + LATENCY
    );
    assert_eq!((backend.batch_sizes(), backend.bodies()), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_name_is_unmatched_until_its_function_is_called() {
    collapsed!(get, name = "spelling.right");
    let backend = Backend::new();
    let unmatched = || {
        let mut names = unmatched_names();
        names.retain(|name| name.starts_with("spelling."));
        names
    };
    for name in ["spelling.wrong", "spelling.right"] {
        Settings::new().window_ms(1).apply_to(name).unwrap();
    }
    assert_eq!(unmatched(), ["spelling.right", "spelling.wrong"]);
    ask([1], |id| get(&backend, id)).await;
    assert_eq!(unmatched(), ["spelling.wrong"]);
}

#[test]
fn toml_and_json_load_every_field() {
    let toml = "
        [defaults]
        enabled = true

        [functions.'app::Users::fetch']
        window_ms = 1
        max_wait_ms = 2
        max_batch_size = 3
        max_concurrent_batches = 4
        max_concurrent_fallbacks = 5
    ";
    let fetch = Settings::new()
        .window_ms(1)
        .max_wait_ms(2)
        .max_batch_size(3)
        .max_concurrent_batches(4)
        .max_concurrent_fallbacks(5);
    let mut config = Config::default();
    config.defaults.enabled = Some(true);
    config.functions.insert("app::Users::fetch".into(), fetch);

    let from_windows = format!("\u{feff}{}", toml.replace('\n', "\r\n"));
    for text in [toml, &from_windows, &toml::to_string(&config).unwrap()] {
        assert_eq!(toml::from_str::<Config>(text).unwrap(), config);
    }
    let json = serde_json::to_string(&config).unwrap();
    assert_eq!(serde_json::from_str::<Config>(&json).unwrap(), config);
    assert_eq!(toml::from_str::<Config>("").unwrap(), Config::default());
}

#[test]
fn an_unknown_or_mistyped_field_is_named_in_any_format() {
    for (field, value) in [
        ("max_wait", "5"),
        ("enabled", "\"no\""),
        ("window_ms", "0.5"),
        ("max_wait_ms", "-1"),
        ("max_batch_size", "\"many\""),
        ("max_concurrent_batches", "true"),
        ("max_concurrent_fallbacks", "1e30"),
    ] {
        let toml = toml::from_str::<Config>(&format!("defaults.{field} = {value}")).unwrap_err();
        let json = format!(r#"{{"functions": {{"get": {{"{field}": {value}}}}}}}"#);
        let json = serde_json::from_str::<Config>(&json).unwrap_err();
        for error in [toml.message(), &json.to_string()] {
            assert!(error.contains(&format!("`{field}`")), "{error}");
        }
    }
    let error = toml::from_str::<Config>("[function.get]").unwrap_err();
    assert!(error.message().contains("unknown field `function`"));
}

#[tokio::test(start_paused = true)]
async fn a_window_just_short_of_the_wait_is_cut_so_that_its_batch_answers() {
    collapsed!(written, name = "near.written", window_ms = 499);
    collapsed!(applied, name = "near.applied");
    let backend = Backend::new();
    assert_eq!(
        ask([1], |id| written(&backend, id)).await,
        ms(450) + LATENCY
    );
    for (window_ms, used) in [(450, 450), (499, 450), (400, 400)] {
        let settings = Settings::new().window_ms(window_ms);
        settings.apply_to("near.applied").unwrap();
        let taken = ask([1], |id| applied(&backend, id)).await;
        assert_eq!(taken, ms(used) + LATENCY);
    }
    assert_eq!((backend.batches().len(), backend.bodies()), (4, vec![]));

    let warnings = warnings();
    let cuts = warnings
        .iter()
        .map(|it| ["name", "cut_to"].map(|field| &it.fields[field]));
    assert_eq!(
        Vec::from_iter(cuts),
        [["near.written", "450ms"], ["near.applied", "450ms"]]
    );
}
