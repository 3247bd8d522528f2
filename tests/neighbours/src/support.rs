//! A table whose rows are their own ids, as text.

use std::collections::HashMap;
use std::sync::Mutex;

/// The one id that has no row.
pub const ABSENT: u64 = 404;

pub type Row = String;

pub fn row(id: u64) -> Row {
    format!("row {id}")
}

/// Records its queries, since the fallback would hide a failure to batch from the answers.
pub struct Db(Mutex<Vec<String>>);

impl Db {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub async fn one(&self, id: u64) -> Option<Row> {
        self.select(format!("one {id}"), &[id]).await.remove(&id)
    }

    pub async fn map(&self, ids: &[u64]) -> HashMap<u64, Row> {
        self.select(format!("many {ids:?}"), ids).await
    }

    async fn select(&self, query: String, ids: &[u64]) -> HashMap<u64, Row> {
        self.0.lock().unwrap().push(query);
        tokio::task::yield_now().await;
        let found = ids.iter().copied().filter(|id| *id != ABSENT);
        found.map(|id| (id, row(id))).collect()
    }

    /// Those since the last look.
    pub fn queries(&self) -> Vec<String> {
        self.0.lock().unwrap().drain(..).collect()
    }
}

/// Asserts that two calls are answered by one batch and no body.
pub async fn assert_batches<Fut>(db: &Db, call: impl Fn(u64) -> Fut)
where
    Fut: Future<Output = Option<Row>> + Send,
{
    assert_eq!(tokio::join!(call(1), call(2)), (Some(row(1)), Some(row(2))));
    assert_eq!(db.queries(), ["many [1, 2]"]);
}
