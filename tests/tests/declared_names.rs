//! Misspelt names. A declaration lasts as long as the process, so this test has a binary of its own.

#[path = "telemetry_and_settings/support/mod.rs"]
mod support;

use collapse_runtime::Settings;
use collapse_runtime::settings::{Config, declare_flushers, declare_functions};

use crate::support::tracing::warnings;
use crate::support::{Backend, ask, collapsed};

fn warned_by(action: impl FnOnce()) -> Vec<String> {
    let before = warnings().len();
    action();
    let new = warnings().into_iter().skip(before);
    new.map(|warning| warning.fields["message"].clone())
        .collect()
}

fn load(toml: &str) {
    toml::from_str::<Config>(toml).unwrap().apply().unwrap();
}

fn typo(kind: &str, name: &str, nearest: &str) -> String {
    format!("`{name}` has settings, but no {kind} has that name; the nearest is `{nearest}`")
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_name_is_reported_with_the_nearest_and_a_right_one_never() {
    collapsed!(called, name = "user");
    let backend = Backend::new();
    ask([1], |id| called(&backend, id)).await;

    // `users` is one letter from a function that has been called, and is right all the same.
    let file = "functions = { prodcut = {}, users = {}, user = {} }";
    assert_eq!(warned_by(|| load(file)), [""; 0]);

    let declare = || declare_functions(["product", "users", "app::Orders::fetch"]);
    let expected = [typo("function", "prodcut", "product")];
    assert_eq!(warned_by(declare), expected);
    assert_eq!(warned_by(|| load(file)), expected);

    let apply_to = |name| warned_by(|| Settings::new().apply_to(name).unwrap());
    assert_eq!(apply_to("product"), [""; 0]);
    assert_eq!(apply_to("usr"), [typo("function", "usr", "user")]);
    assert_eq!(
        apply_to("fetch"),
        [typo("function", "fetch", "app::Orders::fetch")]
    );

    let file = "flushers = { evnets = {}, events = {} }";
    assert_eq!(warned_by(|| load(file)), [""; 0]);
    let expected = [typo("Flusher", "evnets", "events")];
    assert_eq!(warned_by(|| declare_flushers(["events"])), expected);
    assert_eq!(warned_by(|| load(file)), expected);
}
