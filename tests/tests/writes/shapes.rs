//! The signatures and batch functions that the attribute accepts, without a warning.

#![deny(warnings, clippy::all, clippy::pedantic, clippy::allow_attributes)]
#![deny(unused_qualifications, unused_results)]
#![deny(clippy::shadow_reuse, clippy::shadow_same, clippy::shadow_unrelated)]

use std::borrow::Cow;
use std::future::ready;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use collapse_runtime::{Scope, write_collapser};
use futures::future::BoxFuture;
use tracing::instrument;

use crate::table::Row;

/// Tells each caller of the whole batch.
async fn shown<T: std::fmt::Debug + Sync>(items: &[T]) -> Vec<String> {
    ready(vec![format!("{items:?}"); items.len()]).await
}

/// Sends every caller to the body.
async fn refused<T: Sync>(_: &[T]) -> Result<Vec<String>, ()> {
    ready(Err(())).await
}

#[tokio::test(start_paused = true)]
async fn several_arguments_make_a_tuple_and_borrowed_ones_are_stored_owned() {
    type Stored = (
        String,
        Row,
        Option<Vec<u8>>,
        String,
        Vec<String>,
        &'static str,
    );
    #[write_collapser(batch = "shown::<Stored>", window_ms = 0, independent, positional)]
    async fn one(
        a: &str,
        b: Row,
        c: Option<&[u8]>,
        d: Cow<'_, str>,
        tags: &[&str],
        kind: &'static str,
    ) -> String {
        format!("{a} {b:?} {c:?} {d} {tags:?} {kind}")
    }

    let batch = one("a", Row(1), Some(&[2]), "d".into(), &["e"], "f").await;
    assert_eq!(batch, r#"[("a", Row(1), Some([2]), "d", ["e"], "f")]"#);
}

#[tokio::test(start_paused = true)]
async fn the_body_gets_its_arguments_back_as_they_were_written() {
    #[write_collapser(batch = |items| refused(items), split_if = |()| true, independent, positional)]
    async fn one(Row(id): Row, mut text: String, suffix: &str, _unused: Row) -> Result<String, ()> {
        text.push_str(suffix);
        Ok(format!("{id} {text}"))
    }

    let both = tokio::try_join!(
        one(Row(1), "a".into(), "b", Row(0)),
        one(Row(2), "c".into(), "d", Row(0))
    );
    assert_eq!(both, Ok(("1 ab".to_owned(), "2 cd".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn arguments_outside_the_item_are_compared_and_passed_once_to_each_half() {
    #[write_collapser(batch = "many", item = row, window_ms = 0, split_if = |error| *error == table.len(), independent, positional)]
    async fn one(tenant: String, row: Row, table: &str) -> Result<String, usize> {
        Ok(format!("body {tenant} {row:?} {table}"))
    }
    async fn many(tenant: String, rows: &[Row], table: &str) -> Result<Vec<String>, usize> {
        let results = vec![format!("{tenant} {rows:?} {table}"); rows.len()];
        ready(if rows.len() > 2 {
            Err(table.len())
        } else {
            Ok(results)
        })
        .await
    }

    let arguments = [("a", 1), ("b", 2), ("a", 3), ("a", 4), ("a", 5)];
    let calls = arguments.map(|(tenant, id)| one(tenant.to_owned(), Row(id), "t"));
    let results = futures::future::try_join_all(calls).await.unwrap();
    assert_eq!(results[..2], ["a [Row(1), Row(3)] t", "b [Row(2)] t"]);
    assert_eq!(results[4], "a [Row(4), Row(5)] t");
}

#[tokio::test(start_paused = true)]
async fn a_batch_may_return_nothing_where_there_is_no_value() {
    static SIZES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    async fn note(rows: &[Row]) {
        SIZES.lock().unwrap().push(rows.len());
        ready(()).await;
    }
    #[write_collapser(batch = "note", independent)]
    async fn bare(row: Row) {
        panic!("the body ran for {row:?}");
    }
    #[write_collapser(batch = "note", independent)]
    async fn bare_batch(row: Row) -> std::io::Result<()> {
        Err(std::io::Error::other(format!("{row:?}")))
    }
    #[write_collapser(batch = async |rows| -> Result<(), u32> { note(rows).await; Ok(()) }, independent, split_if = |_| false)]
    async fn fallible(row: Row) -> Result<(), u32> {
        Err(row.0)
    }

    tokio::join!(bare(Row(1)), bare(Row(2)));
    assert!(tokio::try_join!(bare_batch(Row(1)), bare_batch(Row(2))).is_ok());
    assert!(tokio::try_join!(fallible(Row(1)), fallible(Row(2))).is_ok());
    assert_eq!(*SIZES.lock().unwrap(), [2, 2, 2]);
}

#[derive(Clone, Default)]
struct Store<T> {
    scope: Scope,
    label: T,
}

impl<T: ToString + Clone + Send + Sync + 'static> Store<T> {
    #[write_collapser(batch = "many", scope = self.scope, independent, positional)]
    #[instrument(skip(self))]
    async fn by_reference(&self, row: Row) -> String {
        format!("{row:?}")
    }

    #[write_collapser(batch = "many", independent, positional)]
    async fn by_shared(self: &Arc<Self>, row: Row) -> String {
        format!("{row:?}")
    }

    #[write_collapser(batch = |rows| self.many(rows), independent, positional)]
    async fn by_value(self: Arc<Self>, row: Row) -> String {
        format!("{row:?}")
    }

    async fn many(&self, rows: &[Row]) -> Vec<String> {
        ready(vec![
            format!("{} {rows:?}", self.label.to_string());
            rows.len()
        ])
        .await
    }
}

#[async_trait]
trait Sink {
    async fn put(&self, row: Row) -> String;
}

#[async_trait]
impl Sink for Store<u8> {
    #[write_collapser(batch = "many", scope = global, independent, positional)]
    async fn put(&self, row: Row) -> String {
        format!("{row:?}")
    }
}

#[tokio::test(start_paused = true)]
async fn methods_of_every_kind_share_batches() {
    let store = Arc::new(Store::<u8>::default());
    let (clone, sink): (_, &dyn Sink) = (Store::clone(&store), &*store);

    let batches = [
        tokio::join!(store.by_reference(Row(1)), clone.by_reference(Row(2))),
        tokio::join!(store.by_shared(Row(1)), store.by_shared(Row(2))),
        tokio::join!(
            store.clone().by_value(Row(1)),
            store.clone().by_value(Row(2))
        ),
        tokio::join!(sink.put(Row(1)), sink.put(Row(2))),
    ];
    assert_eq!(batches.map(|(first, _)| first), ["0 [Row(1), Row(2)]"; 4]);
}

#[tokio::test(start_paused = true)]
async fn each_instantiation_of_a_generic_function_has_its_own_batches() {
    #[write_collapser(batch = "shown::<T>", window_ms = 0, independent, positional)]
    async fn one<T: std::fmt::Debug + Send + Sync + 'static>(item: T) -> String {
        format!("{item:?}")
    }

    let (number, text, _) = tokio::join!(one(1.5), one("a"), one(2.5));
    assert_eq!([number, text], ["[1.5, 2.5]", r#"["a"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_call_from_its_own_batch_function_runs_the_body_at_once() {
    #[write_collapser(batch = "many", independent, positional)]
    async fn one(id: u32) -> u32 {
        id * 10
    }
    fn many(ids: &[u32]) -> BoxFuture<'_, Vec<u32>> {
        Box::pin(futures::future::join_all(ids.iter().copied().map(one)))
    }

    let start = tokio::time::Instant::now();
    assert_eq!(tokio::join!(one(1), one(2)), (10, 20));
    assert!(start.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_batch_function_may_take_an_iterator() {
    #[write_collapser(batch = "from_iterator", independent, positional)]
    async fn first(row: Row) -> u32 {
        row.0
    }
    async fn from_iterator(rows: impl Iterator<Item = &Row> + Send) -> Vec<u32> {
        ready(()).await;
        rows.map(|row| row.0 * 10).collect()
    }
    #[write_collapser(batch = "from_any", unique_by = row.0, positional)]
    async fn second(row: Row) -> u32 {
        row.0
    }
    async fn from_any<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<u32> {
        ready(()).await;
        rows.into_iter().map(|row| row.0 * 100).collect()
    }

    assert_eq!(tokio::join!(first(Row(1)), first(Row(2))), (10, 20));
    assert_eq!(tokio::join!(second(Row(2)), second(Row(1))), (200, 100));
}

/// What the errors advise for a service that is not `Clone`, for a borrowed type parameter, and for
/// a method whose `self` is the item.
#[tokio::test(start_paused = true)]
async fn the_advice_of_errors_works() {
    #[async_trait]
    trait Log: Send + Sync {
        async fn add(self: Arc<Self>, row: Row) -> String;
    }
    struct File;
    impl File {
        async fn add_all(&self, rows: &[Row]) -> Vec<String> {
            shown(rows).await
        }
    }
    #[async_trait]
    impl Log for File {
        #[write_collapser(batch = "add_all", independent, positional)]
        async fn add(self: Arc<Self>, row: Row) -> String {
            format!("{row:?}")
        }
    }
    #[write_collapser(batch = "shown::<T>", independent, positional)]
    async fn send<T: std::fmt::Debug + Clone + Send + Sync + 'static>(message: &T) -> String {
        format!("{message:?}")
    }
    #[derive(Clone, Debug)]
    struct Record(u8);
    impl Record {
        async fn save(&self) -> String {
            Self::save_one(self).await
        }

        #[write_collapser(batch = "shown::<Record>", unique_by = record.0, positional)]
        async fn save_one(record: &Self) -> String {
            format!("{record:?}")
        }
    }

    let log: Arc<dyn Log> = Arc::new(File);
    let (added, _) = tokio::join!(log.clone().add(Row(1)), log.add(Row(2)));
    assert_eq!(added, "[Row(1), Row(2)]");
    assert_eq!(tokio::join!(send(&1), send(&2)).0, "[1, 2]");
    let (saved, _) = tokio::join!(Record(1).save(), Record(2).save());
    assert_eq!(saved, "[Record(1), Record(2)]");
}

#[derive(Clone)]
struct Shop(u32);

impl Shop {
    #[write_collapser(
        batch = "stock_all",
        scope = global,
        unique_by = (self.0, id, label.map(str::to_owned)),
        row_key = |(row, text)| (self.0, row.0, text),
        on_missing = || id
    )]
    async fn stock(&self, (id, _count): (u32, u8), label: Option<&str>) -> Result<Stocked, u32> {
        Ok((Row(id), label.map(str::to_uppercase)))
    }

    async fn stock_all(&self, items: &[((u32, u8), Option<String>)]) -> Vec<Stocked> {
        let known = items.iter().filter(|((id, _), _)| *id < self.0);
        ready(
            known
                .map(|((id, _), label)| (Row(*id), label.clone()))
                .collect(),
        )
        .await
    }
}

type Stocked = (Row, Option<String>);

#[tokio::test(start_paused = true)]
async fn unique_by_row_key_and_on_missing_may_read_self_and_patterns() {
    let shop = Shop(5);
    let (known, unknown) = tokio::join!(shop.stock((1, 0), Some("a")), shop.stock((9, 0), None));
    assert_eq!(known.unwrap().1.unwrap(), "a");
    assert_eq!(unknown.unwrap_err(), 9);
}
