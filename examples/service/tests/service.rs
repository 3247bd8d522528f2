//! The `service` example, as a process, over HTTP.

mod process;

use reqwest::StatusCode;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, query_as, raw_sql};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::process::{PATIENCE, Service, command};

/// Settings under which a batch leaves only when it is full, so that counts do not depend on timing.
fn batches_of(size: usize) -> String {
    format!(
        "[functions.product]\nmax_batch_size = {size}\nwindow_ms = 600000\nmax_wait_ms = 900000\n"
    )
}

#[tokio::test]
async fn only_the_seeded_products_are_found() {
    let service = Service::start(include_str!("../settings.toml"), &[]).await;

    service.gets_products(&[0, 20_483]).await;
    for id in ["20484", "-1", "99999999999999999999", "hat"] {
        let response = service.get(&format!("/products/{id}")).await;
        assert_eq!(response.status(), StatusCode::NOT_FOUND, "{id}");
    }
}

#[tokio::test]
async fn concurrent_requests_share_a_batch_and_the_metrics_say_so() {
    for flags in [&[][..], &["--share-in-flight"]] {
        let service = Service::start(&batches_of(4), flags).await;

        service.gets_products(&[1, 2, 3, 4]).await;

        service
            .reports(r#"collapse_calls_total{name="product"} 4"#)
            .await;
        service
            .reports(r#"collapse_batches_total{name="product"} 1"#)
            .await;
    }
}

#[tokio::test]
async fn sighup_applies_a_good_file_and_survives_a_bad_one() {
    let mut service = Service::start(&batches_of(4), &[]).await;

    // As Notepad saves it.
    service
        .reload(&format!("\u{feff}{}", batches_of(2).replace('\n', "\r\n")))
        .await;
    service.logs("settings reloaded").await;
    service.gets_products(&[1, 2, 3, 4]).await;
    service
        .reports(r#"collapse_batches_total{name="product"} 2"#)
        .await;

    service
        .reload("[functions.product]\nmax_batch_sise = 1")
        .await;
    service.logs("unknown field `max_batch_sise`").await;
    service.reload(&batches_of(0)).await;
    service.logs("`max_batch_size` must be at least 1").await;
    service.gets_products(&[1, 2, 3, 4]).await;
    service
        .reports(r#"collapse_batches_total{name="product"} 4"#)
        .await;

    service.reload("[functions.prodcut]\nenabled = false").await;
    service.logs("`prodcut` has settings").await;
}

#[tokio::test]
async fn a_bad_file_stops_the_service_from_starting() {
    let folder = TempDir::new().unwrap();
    let output = command(folder.path(), &batches_of(0), &[]).output();
    let output = timeout(PATIENCE, output).await.unwrap().unwrap();

    assert_eq!(output.status.code(), Some(1));
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(
        error.contains("settings.toml") && error.contains("max_batch_size"),
        "{error}"
    );
}

#[tokio::test]
async fn a_full_queue_gives_503_and_sigterm_writes_all_that_was_accepted() {
    let mut service = Service::start("", &["--queue-capacity=4"]).await;
    let mut database = service.database().await;
    let write_lock = database.begin_with("BEGIN IMMEDIATE").await.unwrap();

    assert_eq!(
        service.post_event("dance").await,
        StatusCode::UNPROCESSABLE_ENTITY
    );
    // There is room for one stuck batch and one full queue.
    let mut accepted = 0;
    for _ in 0..12 {
        match service.post_event("view").await {
            StatusCode::ACCEPTED => accepted += 1,
            status => assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE),
        }
    }
    assert!((4..=8).contains(&accepted), "{accepted} accepted");
    let refused = 12 - accepted;
    service
        .reports(&format!(
            r#"collapse_flusher_refused_total{{name="events"}} {refused}"#
        ))
        .await;
    service.gets_products(&[7]).await;

    service.signal("TERM").await;
    service.logs("writing queued events").await;
    write_lock.rollback().await.unwrap();
    service.exits_having_written(accepted).await;
}

#[tokio::test]
async fn sigterm_lets_an_open_request_finish() {
    let mut service = Service::start("", &[]).await;
    let body = r#"{"product_id":7,"kind":"view"}"#;
    let head = format!(
        "POST /events HTTP/1.1\r\nHost: shop\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\nExpect: 100-continue\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect(&service.address).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    // "100 Continue" shows that the service is waiting for the body.
    timeout(PATIENCE, stream.peek(&mut [0]))
        .await
        .unwrap()
        .unwrap();

    service.signal("TERM").await;
    service.logs("finishing open requests").await;
    stream.write_all(body.as_bytes()).await.unwrap();

    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    assert!(response.contains("202 Accepted"), "{response}");
    service.exits_having_written(1).await;
}

#[tokio::test]
async fn a_misspelt_name_is_reported_at_start_up_and_a_right_one_never() {
    let settings =
        "functions = { prodcut = {}, product = {} }\nflushers = { event = {}, events = {} }";
    let mut service = Service::start(settings, &[]).await;
    // No request has been made, so the library has not seen `product`.
    service.reload(include_str!("../settings.toml")).await;
    service.logs("settings reloaded").await;

    let warnings = service
        .logged
        .iter()
        .filter(|line| line.contains("WARN collapse"));
    let warnings = warnings.map(|line| line.split_once("settings: ").unwrap().1);
    assert_eq!(
        Vec::from_iter(warnings),
        [
            "`prodcut` has settings, but no function has that name; the nearest is `product`",
            "`event` has settings, but no Flusher has that name; the nearest is `events`",
        ]
    );
}

#[tokio::test]
async fn the_off_switch_works_beside_a_long_window_and_the_log_tells_when_it_is_undone() {
    let long_window = "[functions.product]\nwindow_ms = 600\n";
    let mut service = Service::start(long_window, &[]).await;
    service.gets_products(&[1]).await;

    service
        .reload(&format!("{long_window}enabled = false"))
        .await;
    assert_eq!(
        service.logs(r#"setting="enabled" "#).await,
        "from=unset to=false"
    );
    service.gets_products(&[2]).await;
    service
        .reports(r#"collapse_calls_total{name="product"} 1"#)
        .await;

    service.reload("").await;
    assert_eq!(
        service.logs(r#"setting="enabled" "#).await,
        "from=false to=unset"
    );
}

#[tokio::test]
async fn a_table_without_ids_keeps_its_rows_and_a_refused_event_fails_alone() {
    let folder = TempDir::new().unwrap();
    let file = SqliteConnectOptions::new().filename(folder.path().join("shop.db"));
    let mut database = file.create_if_missing(true).connect().await.unwrap();
    let without_ids = raw_sql(
        "CREATE TABLE events (product_id BIGINT NOT NULL, kind TEXT NOT NULL);
         INSERT INTO events VALUES (1, 'cart'), (1, 'cart');
         CREATE TRIGGER unlucky BEFORE INSERT ON events WHEN new.product_id = 13
         BEGIN SELECT raise(ABORT, 'unlucky'); END",
    );
    without_ids.execute(&mut database).await.unwrap();
    database.close().await.unwrap();

    let mut service = Service::start_in(folder, "flushers.events.window_ms = 600000", &[]).await;
    for product in [2, 13, 2] {
        assert_eq!(
            service.post_event_of(product, "view").await,
            StatusCode::ACCEPTED
        );
    }
    service.signal("TERM").await;
    let refused = service.logs("event not written").await;
    assert!(
        refused.contains("product_id: 13") && refused.contains("unlucky"),
        "{refused}"
    );
    assert_eq!(service.exit_code().await, Some(1));

    let rows = query_as("SELECT product_id, id IS NOT NULL FROM events ORDER BY rowid");
    let rows: Vec<(i64, bool)> = rows.fetch_all(&mut service.database().await).await.unwrap();
    assert_eq!(rows, [(1, false), (1, false), (2, true), (2, true)]);
}

#[tokio::test]
async fn a_second_sigint_does_not_wait_for_the_database() {
    let mut service = Service::start("", &[]).await;
    let mut database = service.database().await;
    let _write_lock = database.begin_with("BEGIN IMMEDIATE").await.unwrap();
    assert_eq!(service.post_event("view").await, StatusCode::ACCEPTED);

    service.signal("INT").await;
    service.logs("writing queued events").await;
    service.signal("INT").await;

    // Had it waited out its grace, the status would be 1.
    assert_eq!(service.exit_code().await, Some(130));
}
