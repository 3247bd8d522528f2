//! Spans and logs.

use collapse_runtime::{request_collapser, write_collapser};
use futures::poll;
use tokio::time::timeout;
use tracing::{Instrument, Level, info_span};

use crate::support::tracing::{batch_spans, entries, install, warnings};
use crate::support::{Backend, Fault, ask, collapsed, drop_runners, ms};

/// The cause of each failure logged so far, all of which must be of the function `name`.
fn causes(name: &str) -> Vec<String> {
    let causes = warnings().into_iter().map(|warning| {
        assert_eq!(warning.metadata.target(), "collapse_runtime::collapser");
        assert_eq!(warning.fields["message"], "batch failed");
        assert_eq!(warning.fields["name"], name);
        warning.fields["cause"].clone()
    });
    causes.collect()
}

#[tokio::test(start_paused = true)]
async fn a_batch_has_one_root_span_linked_to_every_caller() {
    collapsed!(get, name = "linked");
    let backend = Backend::new();
    let answers = tokio::join!(
        get(&backend, 1).instrument(info_span!("first")),
        get(&backend, 2).instrument(info_span!("second")),
        get(&backend, 2).instrument(info_span!("merged")),
        get(&backend, 2),
    );
    assert_eq!(answers, (Ok(10), Ok(20), Ok(20), Ok(20)));

    let [span] = &batch_spans()[..] else {
        panic!("{:?}", batch_spans())
    };
    assert_eq!(span.follows, ["first", "second", "merged"]);
    assert_eq!((span.parent, *span.metadata.level()), (None, Level::INFO));
    let fields = ["function", "calls", "keys"].map(|field| &span.fields[field]);
    assert_eq!(fields, ["linked", "4", "2"]);
    assert!(span.is_closed());
    assert!(entries().iter().all(|entry| entry.metadata.is_span()));
}

#[tokio::test(start_paused = true)]
async fn the_batch_function_runs_in_that_span_and_the_body_in_its_callers() {
    #[request_collapser(batch = no_rows)]
    async fn get(id: u32) -> u32 {
        tracing::info!("body");
        id
    }

    async fn no_rows(_: &[u32]) -> Vec<(u32, u32)> {
        tokio::task::yield_now().await;
        tracing::info!("query");
        Vec::new()
    }

    install();
    get(1).instrument(info_span!("caller")).await;
    let events = entries()
        .into_iter()
        .filter(|entry| entry.metadata.is_event());
    let parents: Vec<_> = events.map(|event| event.parent).collect();
    assert_eq!(parents, [Some("batch"), Some("caller")]);
}

#[tokio::test(start_paused = true)]
async fn the_span_closes_with_its_batch_whatever_the_callers_do() {
    collapsed!(get, name = "closed", window_ms = 20);
    let backend = Backend::new();
    let mut stalled = Box::pin(get(&backend, 1));
    assert!(poll!(&mut stalled).is_pending());
    assert!(!batch_spans()[0].is_closed());
    assert_eq!(get(&backend, 2).await, Ok(20));
    assert!(batch_spans()[0].is_closed());

    // Its only caller leaves before it starts, and then while it runs.
    for patience in [5, 25] {
        timeout(ms(patience), get(&backend, 3)).await.unwrap_err();
    }
    let closed: Vec<_> = batch_spans().iter().map(|span| span.is_closed()).collect();
    assert_eq!(closed, [true; 3]);
    assert_eq!(causes("closed"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_failure_is_logged_once_in_its_span_with_no_key_or_value() {
    collapsed!(get, name = "logged");
    let backend = Backend::new();
    drop_runners(3, |id| get(&backend, id + 424_242)).await;
    for fault in Fault::OF_BATCH {
        backend.set_fault(Some(fault));
        ask([424_242, 424_242, 424_243], |id| get(&backend, id)).await;
    }
    assert_eq!(
        causes("logged"),
        [
            "each caller that ran it was dropped or stalled",
            "timed out after 500ms",
            "connection reset",
            "panicked: a bug",
            "returned more than one row for a key (2 too many); those keys fall back",
        ]
    );
    assert!(
        warnings()
            .iter()
            .all(|warning| warning.parent == Some("batch"))
    );
    assert!(batch_spans().iter().all(|span| span.is_closed()));
    // Every key starts with these digits, and so does every value.
    let mut fields = entries()
        .into_iter()
        .flat_map(|entry| entry.fields.into_values());
    assert_eq!(fields.find(|value| value.contains("4242")), None);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_never_got_a_slot_says_so() {
    collapsed!(
        get,
        name = "starved",
        max_batch_size = 1,
        max_concurrent_batches = 1
    );
    let backend = Backend::with(Fault::Hang);
    ask([1, 2], |id| get(&backend, id)).await;
    let mut causes = causes("starved");
    causes.sort();
    let expected = [
        "timed out after 500ms",
        "timed out after 500ms before it could start",
    ];
    assert_eq!(causes, expected);
}

#[tokio::test(start_paused = true)]
async fn an_error_given_to_on_error_is_still_logged_once() {
    collapsed!(get, name = "handled", on_error = |error| error.clone());
    let backend = Backend::with(Fault::Error);
    let (first, second) = tokio::join!(get(&backend, 1), get(&backend, 2));
    assert!(first.is_err() && second.is_err());
    assert_eq!(causes("handled"), ["connection reset"]);
}

#[tokio::test(start_paused = true)]
async fn any_error_is_logged_as_well_as_its_type_allows() {
    struct Opaque;
    #[derive(Debug)]
    struct OnlyDebug;

    macro_rules! fail_with {
        ($error:expr) => {{
            #[request_collapser(name = "any", batch = async |_ids| { Err::<Vec<(u8, u8)>, _>($error) })]
            async fn get(id: u8) -> u8 {
                id
            }
            assert_eq!(tokio::join!(get(1), get(2)), (1, 2));
        }};
    }

    install();
    fail_with!(anyhow::anyhow!("refused").context("connecting"));
    fail_with!(OnlyDebug);
    fail_with!(Opaque);
    let opaque = format!("an error of type `{}`", std::any::type_name::<Opaque>());
    assert_eq!(causes("any"), ["connecting: refused", "OnlyDebug", &opaque]);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_number_of_positional_values_is_logged() {
    #[request_collapser(name = "short", positional, batch = async |_ids| { vec![0u8] })]
    async fn get(id: u8) -> u8 {
        id
    }

    install();
    assert_eq!(tokio::join!(get(1), get(2)), (1, 2));
    assert_eq!(causes("short"), ["returned 1 positional values for 2 keys"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_has_one_span_for_all_its_halves_and_logs_its_failure_once() {
    #[write_collapser(batch = "put_all", independent, split_if = |_| true, name = "halved")]
    async fn put(id: u32) -> Result<(), &'static str> {
        put_all(&[id]).await
    }

    async fn put_all(ids: &[u32]) -> Result<(), &'static str> {
        tracing::info!("query");
        if ids.contains(&4) {
            Err("taken")
        } else {
            Ok(())
        }
    }

    install();
    let (a, b, c, d) = tokio::join!(
        put(1).instrument(info_span!("first")),
        put(2),
        put(3),
        put(4).instrument(info_span!("last")),
    );
    assert_eq!([a, b, c, d], [Ok(()), Ok(()), Ok(()), Err("taken")]);

    let [span] = &batch_spans()[..] else {
        panic!("{:?}", batch_spans())
    };
    assert_eq!(span.follows, ["first", "last"]);
    assert!(span.is_closed());
    let queries = entries().into_iter().filter(|entry| {
        let message = entry.fields.get("message");
        message.is_some_and(|it| it == "query") && entry.parent == Some("batch")
    });
    assert_eq!(queries.count(), 3);
    assert!(matches!(&causes("halved")[..], [only] if only.contains("taken")));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_write_is_logged_once_with_the_remedy() {
    #[write_collapser(batch = async |_| tokio::time::sleep(ms(60_000)).await, independent, name = "stuck write")]
    async fn put(_id: u32) {}

    install();
    tokio::join!(put(1), put(2));
    let [warning] = &warnings()[..] else {
        panic!("{:?}", warnings())
    };
    assert_eq!(warning.fields["name"], "stuck write");
    let message = &warning.fields["message"];
    assert!(message.starts_with("batch stuck") && message.contains("lock_timeout"));
}
