use std::io;
use std::sync::{Arc, Mutex};

use sqlx::postgres::{PgPoolOptions, PgRow};
use sqlx::{Column, FromRow, PgPool, Row, ValueRef};
use tracing::subscriber::DefaultGuard;

use crate::cluster::Cluster;

pub struct Database {
    pub pool: PgPool,
    pub cluster: Cluster,
}

impl Database {
    pub async fn start() -> Self {
        let cluster = Cluster::start();
        let pool = PgPoolOptions::new().connect(&cluster.url).await.unwrap();
        run(&pool, include_str!("schema.sql")).await;
        Self { pool, cluster }
    }
}

pub async fn run(pool: &PgPool, script: &'static str) {
    sqlx::raw_sql(script).execute(pool).await.unwrap();
}

/// All that a `FromRow` can see of a row: each column's name, type and bytes.
#[derive(Debug, PartialEq)]
pub struct Seen(pub Vec<(String, String, Option<Vec<u8>>)>);

impl FromRow<'_, PgRow> for Seen {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let columns = row.columns().iter().map(|column| {
            let value = row.try_get_raw(column.ordinal())?;
            let bytes = (!value.is_null()).then(|| value.as_bytes().unwrap().to_vec());
            Ok((
                column.name().to_owned(),
                column.type_info().to_string(),
                bytes,
            ))
        });
        columns.collect::<sqlx::Result<_>>().map(Self)
    }
}

/// The warnings that are logged on this thread.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn start() -> (Self, DefaultGuard) {
        let log = Self::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_writer(move || writer.clone());
        (log, tracing::subscriber::set_default(subscriber.finish()))
    }

    pub fn lines_with(&self, text: &str) -> usize {
        let log = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        log.lines().filter(|line| line.contains(text)).count()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
