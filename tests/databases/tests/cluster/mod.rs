//! A PostgreSQL cluster for one test, from `scripts/postgres.sh`.

// Several test binaries share this module, and not all use all of it.
#![allow(dead_code)]

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Cluster {
    pub url: String,
}

fn postgres_sh(args: &[&str]) -> Command {
    // The packages that use this module lie at different depths.
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let mut scripts = folders.map(|folder| folder.join("scripts/postgres.sh"));
    let mut command = Command::new(scripts.find(|script| script.exists()).unwrap());
    command.args(args);
    command
}

fn output_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Each setting is `NAME=VALUE`.
    pub fn start_with(settings: &[&str]) -> Self {
        let url = output_of(postgres_sh(&[&["start"], settings].concat()));
        Self { url }
    }

    pub async fn restart(&self) {
        let restart = postgres_sh(&["restart", &self.url]);
        spawn_blocking(|| output_of(restart)).await.unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        _ = postgres_sh(&["stop", &self.url]).status();
    }
}

pub async fn until(mut is_done: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_done().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it never happened");
}
