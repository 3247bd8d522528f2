//! Process-wide settings. They would disturb any other test, so these have a binary and take turns.

#[path = "telemetry_and_settings/support/mod.rs"]
mod support;

use collapse_runtime::settings::{Config, SettingsError, unmatched_names};
use collapse_runtime::{Batch, Flusher, Settings};
use tokio::sync::{Mutex, MutexGuard};

use crate::support::tracing::{Entry, entries, warnings};
use crate::support::{Backend, Fault, LATENCY, ask, collapsed, ms};

async fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    Config::default().apply().unwrap();
    turn
}

fn load(toml: &str) -> Result<(), SettingsError> {
    toml::from_str::<Config>(toml).unwrap().apply()
}

#[tokio::test(start_paused = true)]
async fn the_name_beats_the_attribute_then_the_defaults_then_what_is_built_in() {
    collapsed!(plain, name = "plain");
    collapsed!(sized, name = "sized", max_batch_size = 300);
    let (backend, _turn) = (Backend::new(), take_turn().await);
    let largest_batches = async || {
        ask(0..600, |id| plain(&backend, id)).await;
        let of_plain = backend.batch_sizes()[0];
        ask(0..600, |id| sized(&backend, id)).await;
        (of_plain, backend.batch_sizes()[0])
    };
    assert_eq!(largest_batches().await, (500, 300));
    Settings::new()
        .max_batch_size(200)
        .apply_as_defaults()
        .unwrap();
    assert_eq!(largest_batches().await, (200, 300));
    Settings::new()
        .max_batch_size(400)
        .apply_to("sized")
        .unwrap();
    assert_eq!(largest_batches().await, (200, 400));
    Settings::new().apply_as_defaults().unwrap();
    assert_eq!(largest_batches().await, (500, 400));
    assert_eq!(backend.bodies(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_field_finds_its_own_layer_at_the_first_call() {
    collapsed!(get, name = "layered", max_batch_size = 2);
    let (backend, _turn) = (Backend::with(Fault::Hang), take_turn().await);
    load(
        "defaults = { max_wait_ms = 90, max_batch_size = 9, max_concurrent_fallbacks = 9 }
        functions.layered.max_concurrent_fallbacks = 1",
    )
    .unwrap();
    assert_eq!(
        ask(0..4, |id| get(&backend, id)).await,
        ms(90) + 4 * LATENCY
    );
    assert_eq!(backend.batch_sizes(), [2, 2]);
}

#[tokio::test(start_paused = true)]
async fn switching_off_the_process_wins_over_everything() {
    collapsed!(early, name = "early");
    collapsed!(late, name = "late");
    let (backend, _turn) = (Backend::new(), take_turn().await);
    load("functions = { early.enabled = true, late.enabled = true }").unwrap();
    ask([1], |id| early(&backend, id)).await;

    Settings::new().enabled(false).apply_as_defaults().unwrap();
    ask([2], |id| early(&backend, id)).await;
    ask([3], |id| late(&backend, id)).await;

    load("defaults.enabled = true\nfunctions.early.enabled = false").unwrap();
    ask([4], |id| early(&backend, id)).await;
    ask([5], |id| late(&backend, id)).await;
    assert_eq!(backend.batches(), [[1], [5]]);
    assert_eq!(backend.bodies(), [2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_file_replaces_everything_or_nothing() {
    collapsed!(get, name = "filed");
    let (backend, _turn) = (Backend::new(), take_turn().await);
    load("functions = { filed.max_batch_size = 2, typo.window_ms = 1 }").unwrap();

    let error = load("defaults.enabled = false\nfunctions.other.max_wait_ms = 0").unwrap_err();
    let message = "invalid settings for `other`: `max_wait_ms` must be at least 1";
    assert_eq!(error.to_string(), message);
    let error = load("defaults.window_ms = 500").unwrap_err().to_string();
    assert!(error.starts_with("invalid default settings: `window_ms`"));
    let json = r#"{"defaults": {"max_batch_size": 0}}"#;
    let error = serde_json::from_str::<Config>(json).unwrap().apply();
    assert!(error.unwrap_err().to_string().contains("`max_batch_size`"));
    ask(0..4, |id| get(&backend, id)).await;
    assert_eq!(backend.batch_sizes(), [2, 2]);
    assert_eq!(unmatched_names(), ["typo"]);

    load("").unwrap();
    ask(0..4, |id| get(&backend, id)).await;
    assert_eq!(backend.batch_sizes(), [4]);
    assert_eq!(unmatched_names(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_short_default_wait_cuts_an_attributes_window_with_a_warning() {
    collapsed!(get, name = "windowed", window_ms = 100);
    let (backend, _turn) = (Backend::new(), take_turn().await);
    assert_eq!(ask([1], |id| get(&backend, id)).await, ms(100) + LATENCY);
    Settings::new().max_wait_ms(40).apply_as_defaults().unwrap();
    assert_eq!(ask([2], |id| get(&backend, id)).await, ms(20) + LATENCY);
    assert_eq!(backend.batches(), [[1], [2]]);
    let [warning] = &warnings()[..] else {
        panic!("{:?}", warnings())
    };
    assert_eq!(warning.fields["name"], "windowed");
}

#[tokio::test(start_paused = true)]
async fn a_window_that_clashes_with_the_wait_never_blocks_the_off_switch() {
    collapsed!(get, name = "product");
    collapsed!(other, name = "other.product");
    let (backend, _turn) = (Backend::new(), take_turn().await);
    load("[functions.product]\nwindow_ms = 600").unwrap();
    ask([0], |id| get(&backend, id)).await;
    ask([0], |id| other(&backend, id)).await;
    backend.batches();

    for (file, is_on) in [
        (
            "functions.product = { window_ms = 600, enabled = false }",
            false,
        ),
        (
            "functions.product = { window_ms = 700, enabled = false }",
            false,
        ),
        (
            "functions.product = { window_ms = 700, max_batch_size = 9 }",
            true,
        ),
        (
            "defaults.enabled = false\nfunctions.product.window_ms = 800",
            false,
        ),
        ("", true),
        (
            "[functions]\nproduct.enabled = false\n'other.product'.window_ms = 600",
            false,
        ),
    ] {
        load(file).unwrap();
        ask([1], |id| get(&backend, id)).await;
        let ran = (backend.batches().len(), backend.bodies().len());
        assert_eq!(ran, if is_on { (1, 0) } else { (0, 1) }, "{file}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_value_that_changes_is_logged_once() {
    let (_backend, _turn) = (Backend::new(), take_turn().await);
    let changes_of = |file: &str| {
        let before = entries().len();
        _ = load(file);
        let logged = entries().into_iter().skip(before);
        let logged = logged.filter(|it| it.fields["message"] == "setting changed");
        let fields = ["table", "setting", "from", "to"];
        Vec::from_iter(logged.map(|it| fields.map(|field| &*it.fields[field]).join(" ")))
    };
    let file = "defaults.max_wait_ms = 90\nfunctions.logged = { enabled = false, window_ms = 5 }";
    assert_eq!(
        changes_of(file),
        [
            "defaults max_wait_ms unset 90",
            "functions.logged enabled unset false",
            "functions.logged window_ms unset 5",
        ]
    );
    assert_eq!(changes_of(file), [""; 0]);
    assert_eq!(changes_of("defaults.max_batch_size = 0"), [""; 0]);
    // A file that is caught half-written.
    assert_eq!(
        changes_of("defaults.max_wait_ms = 9"),
        [
            "defaults max_wait_ms 90 9",
            "functions.logged enabled false unset",
            "functions.logged window_ms 5 unset",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_flusher_takes_its_own_table_and_nothing_from_the_functions() {
    let (_backend, _turn) = (Backend::new(), take_turn().await);
    let builder = Flusher::<u8, usize>::builder().name("audit");
    let flusher = builder.build(|batch: Batch<u8>| async move { Ok(batch.len()) });
    let flusher = flusher.unwrap();
    for (file, size) in [
        ("flushers.audit.max_batch_size = 2", 2),
        ("defaults = { enabled = false, max_batch_size = 1 }", 3),
        ("functions.audit.max_batch_size = 1", 3),
        ("flushers.audit = { retries = 3, max_batch_weight = 1 }", 3),
    ] {
        load(file).unwrap();
        let submits = futures::future::join_all([1, 2, 3].map(|item| flusher.submit(item)));
        assert_eq!(*submits.await.remove(0).unwrap().0, size, "{file}");
    }

    let idle = |method| {
        format!("the Flusher was built without `{method}`, so its settings for that do nothing")
    };
    let warned = Vec::from_iter(warnings().iter().map(|it| it.fields["message"].clone()));
    assert_eq!(warned, ["max_batch_weight", "retries"].map(idle));
    let is_its_change = |it: &Entry| {
        it.fields
            .get("table")
            .is_some_and(|it| it == "flushers.audit")
    };
    assert_eq!(entries().into_iter().filter(is_its_change).count(), 4);

    let error = toml::from_str::<Config>("flushers.audit.lanes = 2").unwrap_err();
    assert!(error.message().contains("unknown field `lanes`"));
    let error = load("flushers.audit.queue_capacity = 0").unwrap_err();
    let message = "invalid settings for `audit`: `queue_capacity` must be at least 1";
    assert_eq!(error.to_string(), message);
}
