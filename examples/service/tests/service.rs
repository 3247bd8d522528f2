//! The `service` example, as a process, over HTTP.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use collapse_examples::model::Product;
use futures_util::future::join_all;
use reqwest::{Client, Response, StatusCode};
use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{sleep, timeout};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

struct Service {
    process: Child,
    log: Lines<BufReader<ChildStdout>>,
    address: String,
    client: Client,
    folder: TempDir,
}

fn command(folder: &Path, settings: &str) -> Command {
    fs::write(folder.join("settings.toml"), settings).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_service-under-test"));
    command.args([
        "--port=0",
        "--settings=settings.toml",
        "--sqlite-file=shop.db",
    ]);
    command.current_dir(folder).kill_on_drop(true);
    command
}

impl Service {
    async fn start(settings: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = command(folder.path(), settings);
        let mut process = command.args(flags).stdout(Stdio::piped()).spawn().unwrap();
        let mut service = Self {
            log: BufReader::new(process.stdout.take().unwrap()).lines(),
            process,
            address: String::new(),
            client: Client::builder()
                .no_proxy()
                .timeout(PATIENCE)
                .build()
                .unwrap(),
            folder,
        };
        service.address = service.logs("listening on http://").await;
        service
    }

    /// Waits for a log line with `text`, and returns what follows it.
    async fn logs(&mut self, text: &str) -> String {
        while let Ok(Ok(Some(line))) = timeout(PATIENCE, self.log.next_line()).await {
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
        panic!("the service did not log {text:?}");
    }

    async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.process.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    async fn reload(&self, settings: &str) {
        fs::write(self.folder.path().join("settings.toml"), settings).unwrap();
        self.signal("HUP").await;
    }

    async fn get(&self, path: &str) -> Response {
        let url = format!("http://{}{path}", self.address);
        self.client.get(url).send().await.unwrap()
    }

    async fn gets_products(&self, ids: &[i64]) {
        let checks = ids.iter().map(async |&id| {
            let product = self.get(&format!("/products/{id}")).await.json().await;
            assert_eq!(Some(product.unwrap()), Product::seeded(id));
        });
        join_all(checks).await;
    }

    async fn post_event(&self, kind: &str) -> StatusCode {
        let post = self.client.post(format!("http://{}/events", self.address));
        let event = json!({ "product_id": 7, "kind": kind });
        post.json(&event).send().await.unwrap().status()
    }

    /// Waits for a line of metrics, since a batch may be counted after it has answered.
    async fn reports(&self, line: &str) {
        let mut metrics = String::new();
        for _ in 0..500 {
            metrics = self.get("/metrics").await.text().await.unwrap();
            if metrics.lines().any(|reported| reported == line) {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
        panic!("no {line:?} in\n{metrics}");
    }

    async fn database(&self) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(self.folder.path().join("shop.db"));
        options.connect().await.unwrap()
    }

    async fn exits_having_written(mut self, events: i64) {
        let status = timeout(PATIENCE, self.process.wait()).await.unwrap();
        assert_eq!(status.unwrap().code(), Some(0));
        let count = "SELECT count(*) FROM events WHERE product_id = 7 AND kind = 'view'";
        let count = sqlx::query_scalar::<_, i64>(count);
        assert_eq!(
            count.fetch_one(&mut self.database().await).await.unwrap(),
            events
        );
    }
}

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
    let output = command(folder.path(), &batches_of(0)).output();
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
