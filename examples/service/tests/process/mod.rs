//! The `service` example as a child process.

// Two test binaries share this module, and neither uses all of it.
#![allow(dead_code)]

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use collapse_examples::model::Product;
use futures_util::future::join_all;
use reqwest::{Client, Response, StatusCode};
use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{sleep, timeout};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Service {
    process: Child,
    log: Lines<BufReader<ChildStdout>>,
    /// The lines of it that have been read.
    pub logged: Vec<String>,
    pub address: String,
    client: Client,
    pub folder: TempDir,
}

/// It uses SQLite in `folder`, unless `flags` name another database.
pub fn command(folder: &Path, settings: &str, flags: &[&str]) -> Command {
    fs::write(folder.join("settings.toml"), settings).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_service-under-test"));
    command
        .args(["--port=0", "--settings=settings.toml"])
        .args(flags);
    if !flags.contains(&"--database-url") {
        command.arg("--sqlite-file=shop.db");
    }
    command.env("NO_COLOR", "1");
    command.current_dir(folder).kill_on_drop(true);
    command
}

impl Service {
    pub async fn start(settings: &str, flags: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), settings, flags).await
    }

    pub async fn start_in(folder: TempDir, settings: &str, flags: &[&str]) -> Self {
        let mut command = command(folder.path(), settings, flags);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut service = Self {
            log: BufReader::new(process.stdout.take().unwrap()).lines(),
            process,
            logged: Vec::new(),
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
    pub async fn logs(&mut self, text: &str) -> String {
        while let Ok(Ok(Some(line))) = timeout(PATIENCE, self.log.next_line()).await {
            self.logged.push(line.clone());
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
        panic!("the service did not log {text:?}");
    }

    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.process.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    pub async fn reload(&self, settings: &str) {
        fs::write(self.folder.path().join("settings.toml"), settings).unwrap();
        self.signal("HUP").await;
    }

    pub async fn get(&self, path: &str) -> Response {
        let url = format!("http://{}{path}", self.address);
        self.client.get(url).send().await.unwrap()
    }

    pub async fn gets_products(&self, ids: &[i64]) {
        let checks = ids.iter().map(async |&id| {
            let product = self.get(&format!("/products/{id}")).await.json().await;
            assert_eq!(Some(product.unwrap()), Product::seeded(id));
        });
        join_all(checks).await;
    }

    pub async fn post_event(&self, kind: &str) -> StatusCode {
        self.post_event_of(7, kind).await
    }

    pub async fn post_event_of(&self, product_id: i64, kind: &str) -> StatusCode {
        let post = self.client.post(format!("http://{}/events", self.address));
        let event = json!({ "product_id": product_id, "kind": kind });
        post.json(&event).send().await.unwrap().status()
    }

    /// Waits for a line of metrics, since a batch may be counted after it has answered.
    pub async fn reports(&self, line: &str) {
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

    pub async fn database(&self) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(self.folder.path().join("shop.db"));
        options.connect().await.unwrap()
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        let status = timeout(PATIENCE, self.process.wait()).await.unwrap();
        status.unwrap().code()
    }

    pub async fn exits_having_written(mut self, events: i64) {
        assert_eq!(self.exit_code().await, Some(0));
        let count = "SELECT count(*) FROM events WHERE product_id = 7 AND kind = 'view'";
        let count = sqlx::query_scalar::<_, i64>(count);
        assert_eq!(
            count.fetch_one(&mut self.database().await).await.unwrap(),
            events
        );
    }
}
