//! The scripted backend as a table of rows, whose queries are logged as text.

use std::collections::HashMap;
use std::fmt::Debug;

use collapse_tests::backend::Script;
use futures::future::join_all;

/// Not `Clone`, like most real errors.
#[derive(Debug, PartialEq)]
pub struct Error(pub String);

pub type Res<T> = Result<T, Error>;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub id: u64,
    pub name: String,
}

pub fn row(id: u64) -> Row {
    let name = format!("row {id}");
    Row { id, name }
}

/// The one id that no table holds.
pub const ABSENT: u64 = 404;

/// Records what reached the backend. The fallback would hide a failure to batch from the answers.
#[derive(Debug, Default)]
pub struct Db(Script<String>);

impl Db {
    pub const fn new() -> Self {
        Self(Script::new(Vec::new()))
    }

    pub async fn log(&self, kind: &str, arguments: impl Debug) {
        let _query = self.0.begin(format!("{kind} {arguments:?}"));
        tokio::task::yield_now().await;
    }

    pub async fn one(&self, id: u64) -> Option<Row> {
        self.log("one", id).await;
        (id != ABSENT).then(|| row(id))
    }

    /// In reverse, as a database is free to answer.
    pub async fn rows(&self, ids: &[u64]) -> Vec<Row> {
        self.log("many", ids).await;
        let present = ids.iter().rev().filter(|id| **id != ABSENT);
        present.copied().map(row).collect()
    }

    pub async fn map(&self, ids: &[u64]) -> HashMap<u64, Row> {
        let rows = self.rows(ids).await;
        rows.into_iter().map(|row| (row.id, row)).collect()
    }

    /// Sorted, and then forgotten.
    pub fn queries(&self) -> Vec<String> {
        let mut queries = self.0.take();
        queries.sort();
        queries
    }
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Runs a call for each input in a task of its own, which also proves its future `Send`.
pub async fn spawn_each<I, Fut>(
    inputs: impl IntoIterator<Item = I>,
    call: impl Fn(I) -> Fut,
) -> Vec<Fut::Output>
where
    Fut: Future<Output: Send> + Send + 'static,
{
    let tasks = inputs.into_iter().map(call).map(tokio::spawn);
    join_all(tasks)
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// Asserts that calls for 1, 2 and 1 are answered by one batch and no body.
pub async fn assert_batches<Fut>(db: &Db, call: impl Fn(u64) -> Fut)
where
    Fut: Future<Output = Option<Row>> + Send + 'static,
{
    let answers = spawn_each([1, 2, 1], call).await;
    assert_eq!(answers, [1, 2, 1].map(|id| Some(row(id))));
    assert_eq!(db.queries(), ["many [1, 2]"]);
}
