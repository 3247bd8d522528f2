//! A table that refuses odd ids from 101 up, and records all that it was sent.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

pub use collapse_tests::backend::Act::{self, *};
use collapse_tests::backend::Script;
pub use collapse_tests::backend::ms;
use tokio::task::JoinHandle;

/// Not `Clone`, `Hash` or `Eq`, which no item needs to be.
#[derive(Debug)]
pub struct Row(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// Nothing was written, because of this id.
    Refused(u32),
    /// The connection broke. The rows were written all the same.
    Broken,
}

impl Error {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

/// Ten times the row's id, if it was written.
pub type Answer = Result<u32, Error>;

pub fn is_bad(id: u32) -> bool {
    id > 100 && id % 2 == 1
}

/// Clones share their state.
#[derive(Clone, Default)]
pub struct Table {
    pub batches: Arc<Script<Vec<u32>>>,
    pub bodies: Arc<Script<u32>>,
    rows: Arc<Mutex<Vec<u32>>>,
}

impl Table {
    /// The batches do `acts` in turn, and then the last again. Each body succeeds at once.
    pub fn new(acts: &[Act]) -> Self {
        Self {
            batches: Arc::new(Script::new(acts.to_vec())),
            ..Self::default()
        }
    }

    pub fn rows(&self) -> Vec<u32> {
        self.rows.lock().unwrap().clone()
    }

    pub async fn one(&self, row: Row) -> Answer {
        let query = self.bodies.begin(row.0);
        let written = self.write(&[row.0]);
        query.perform((), Error::Broken).await?;
        Ok(written?[0])
    }

    pub async fn many(&self, rows: &[Row]) -> Result<Vec<u32>, Error> {
        let ids: Vec<_> = rows.iter().map(|row| row.0).collect();
        let written = self.write(&ids);
        self.batches.begin(ids).perform((), Error::Broken).await?;
        written
    }

    /// Comes first in a query, so that one that then fails, panics or hangs has written its rows.
    fn write(&self, ids: &[u32]) -> Result<Vec<u32>, Error> {
        if let Some(bad) = ids.iter().find(|id| is_bad(**id)) {
            return Err(Error::Refused(*bad));
        }
        self.rows.lock().unwrap().extend(ids);
        Ok(ids.iter().map(|id| id * 10).collect())
    }

    /// Starts a task for each id, as a server does for each client.
    pub fn clients<F>(
        &self,
        ids: impl IntoIterator<Item = u32>,
        insert: fn(Self, Row) -> F,
    ) -> Vec<JoinHandle<Answer>>
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let start = |id| tokio::spawn(insert(self.clone(), Row(id)));
        ids.into_iter().map(start).collect()
    }
}

pub async fn answers(clients: Vec<JoinHandle<Answer>>) -> Vec<Answer> {
    let joined = futures::future::join_all(clients).await;
    joined.into_iter().map(Result::unwrap).collect()
}

pub async fn panic_message(client: JoinHandle<Answer>) -> String {
    let payload = client.await.unwrap_err().into_panic();
    *payload.downcast().unwrap()
}

/// Polls `call` once, so that it joins the queue, and then leaves it alone.
pub async fn joined<F: Future>(call: F) -> Pin<Box<F>> {
    let mut call = Box::pin(call);
    let polled = poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await;
    assert!(polled.is_pending());
    call
}

/// Declares `async fn $function(table: Table, row: Row) -> Answer`, collapsed with these options.
/// Its items are `independent` unless the first option says otherwise.
macro_rules! inserting {
    ($function:ident, unique_by_id $(, $($options:tt)*)?) => {
        inserting!(@ $function, row, unique_by = row.0, $($($options)*)?);
    };
    ($function:ident $(, $($options:tt)*)?) => {
        inserting!(@ $function, row, independent, $($($options)*)?);
    };
    (@ $function:ident, $row:ident, $($options:tt)*) => {
        #[collapse_runtime::write_collapser(
            batch = |rows| table.many(rows), context(table), scope = global, positional,
            split_if = crate::table::Error::is_refusal, $($options)*
        )]
        async fn $function(table: crate::table::Table, $row: crate::table::Row) -> crate::table::Answer {
            table.one($row).await
        }
    };
}
pub(crate) use inserting;
