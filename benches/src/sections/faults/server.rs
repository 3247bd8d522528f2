//! A PostgreSQL cluster of the section's own, and the harm that is done to it.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sqlx::{Connection, PgConnection, raw_sql};
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::cargo::benches_dir;

#[derive(Clone, Copy)]
pub enum Fault {
    Lock,
    Restart,
    BatchFails,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lock => "table locked",
            Self::Restart => "server restarts",
            Self::BatchFails => "batches fail",
        })
    }
}

/// The cluster is deleted when this is dropped.
pub struct Server {
    pub url: String,
}

impl Server {
    /// Each of `settings` is a `NAME=VALUE` for the server.
    pub fn start(settings: &[&str]) -> Result<Self> {
        let url = script(&[&["start"], settings].concat())?.trim().to_owned();
        Ok(Self { url })
    }

    /// Returns when the fault is over.
    pub async fn suffer(&self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Lock => {
                self.execute("BEGIN; LOCK TABLE items, events; SELECT pg_sleep(2); COMMIT")
                    .await
            }
            Fault::Restart => block_in_place(|| script(&["restart", &self.url]).map(drop)),
            Fault::BatchFails => {
                self.execute("ALTER SCHEMA batched RENAME TO gone").await?;
                sleep(Duration::from_millis(500)).await;
                self.execute("ALTER SCHEMA gone RENAME TO batched").await
            }
        }
    }

    /// On a connection of its own, which need not wait for a pool that the load has filled.
    pub async fn execute(&self, sql: &'static str) -> Result<()> {
        let mut connection = PgConnection::connect(&self.url).await?;
        raw_sql(sql).execute(&mut connection).await?;
        Ok(connection.close().await?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = script(&["stop", &self.url]) {
            eprintln!("The cluster was not deleted: {error:#}");
        }
    }
}

/// Returns what the script prints.
fn script(arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(benches_dir().join("../scripts/postgres.sh"));
    let output = command.args(arguments).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run scripts/postgres.sh")?;
    ensure!(
        output.status.success(),
        "`postgres.sh {}` failed",
        arguments[0]
    );
    Ok(String::from_utf8(output.stdout)?)
}
