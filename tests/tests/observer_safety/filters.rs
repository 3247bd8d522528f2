//! A layer with a filter of its own sees every event that the filter allows.

use std::sync::{Arc, Mutex};

use collapse_runtime::Flusher;
use collapse_tests::backend::*;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{EnvFilter, LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::observed_by;

const ROUNDS: usize = 5;

/// Notes the target of each event.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<&'static str>>>);

impl<S: Subscriber> Layer<S> for Seen {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.lock().unwrap().push(event.metadata().target());
    }
}

impl Seen {
    fn count(&self, target: &str) -> usize {
        let targets = self.0.lock().unwrap();
        targets.iter().filter(|it| it.starts_with(target)).count()
    }
}

/// The application logs an error after each use of the library, and one read batch fails.
/// Each test has its own function, since a function's repeated failures need not all be logged.
macro_rules! assert_nothing_is_lost {
    ($subscriber:expr, $seen:expr) => {{
        collapsed!(failing);
        observed_by($subscriber, use_the_library(failing));
        let counts = [
            "application",
            "collapse_runtime::collapser",
            "collapse_runtime::flusher",
        ];
        assert_eq!(
            counts.map(|target| $seen.count(target)),
            [3 * ROUNDS + 1, 1, ROUNDS]
        );
    }};
}

async fn use_the_library(failing: impl Function) {
    let log = || tracing::error!(target: "application", "its own error");
    let flusher = Flusher::<bool>::builder().build(|batch| async move {
        match batch[..] {
            [true] => Ok(()),
            _ => Err("refused".into()),
        }
    });
    let (flusher, healthy) = (flusher.unwrap(), Backend::healthy());
    for _ in 0..ROUNDS {
        let replies = healthy.join(get, [1, 2]).await;
        assert!(matches!(replies[..], [Batch(_), Batch(_)]));
        log();
        for is_accepted in [true, false] {
            assert_eq!(flusher.submit(is_accepted).await.is_ok(), is_accepted);
            log();
        }
    }
    let broken = Backend::new(&[Fail(1)], &[Succeed(1)]);
    assert_eq!(broken.join(failing, [1]).await, [Body(2)]);
    log();
}

/// Wants the library's spans, which the layer under test refuses.
fn info_layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    Seen::default().with_filter(LevelFilter::INFO)
}

#[test]
fn a_warn_layer_above_an_info_layer() {
    let seen = Seen::default();
    let warn = seen.clone().with_filter(LevelFilter::WARN);
    assert_nothing_is_lost!(
        tracing_subscriber::registry().with(info_layer()).with(warn),
        seen
    );
}

#[test]
fn a_warn_layer_below_an_info_layer() {
    let seen = Seen::default();
    let warn = seen.clone().with_filter(LevelFilter::WARN);
    assert_nothing_is_lost!(
        tracing_subscriber::registry().with(warn).with(info_layer()),
        seen
    );
}

#[test]
fn a_layer_filtered_by_target() {
    let seen = Seen::default();
    let targets: Targets = "warn,application=info".parse().unwrap();
    let layer = seen.clone().with_filter(targets);
    assert_nothing_is_lost!(
        tracing_subscriber::registry()
            .with(info_layer())
            .with(layer),
        seen
    );
}

#[test]
fn a_layer_with_its_own_env_filter() {
    let seen = Seen::default();
    let layer = seen
        .clone()
        .with_filter(EnvFilter::new("warn,application=info"));
    assert_nothing_is_lost!(tracing_subscriber::registry().with(layer), seen);
}

#[test]
fn a_layer_whose_env_filter_names_a_span() {
    let seen = Seen::default();
    let layer = seen
        .clone()
        .with_filter(EnvFilter::new("warn,[request]=debug"));
    assert_nothing_is_lost!(tracing_subscriber::registry().with(layer), seen);
}

#[test]
fn an_env_filter_over_all_layers() {
    let seen = Seen::default();
    let filter = EnvFilter::new("warn,application=info");
    assert_nothing_is_lost!(
        tracing_subscriber::registry()
            .with(filter)
            .with(seen.clone()),
        seen
    );
}
