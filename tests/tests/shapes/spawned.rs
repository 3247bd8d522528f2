//! `spawn` on each kind of signature: the batch gets owned copies of what the caller borrowed.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use collapse_runtime::request_collapser;

use crate::support::*;

#[derive(Clone, Default)]
struct Client(Arc<Db>);

#[async_trait]
trait Translate {
    async fn translate(&self, to: &str, from: Option<&str>, text: &str) -> Res<String>;
}

#[async_trait]
impl Translate for Client {
    #[request_collapser(batch = "translate_all", key = text, scope = global, positional, spawn)]
    async fn translate(&self, to: &str, from: Option<&str>, text: &str) -> Res<String> {
        self.0.log("one", (to, from, text)).await;
        Ok(String::new())
    }
}

impl Client {
    async fn translate_all(
        &self,
        to: &str,
        from: Option<&str>,
        texts: &[&str],
    ) -> Res<Vec<String>> {
        self.0.log("many", (to, from, texts)).await;
        Ok(texts.iter().map(|text| format!("{to}:{text}")).collect())
    }
}

#[tokio::test(start_paused = true)]
async fn under_async_trait_with_str_keys_and_borrowed_arguments() {
    let client = leak(Client::default());
    let answers = spawn_each(["a", "b", "a"], |text| async move {
        let (to, from, text) = (String::from("fr"), String::from("en"), String::from(text));
        client.translate(&to, Some(&from), &text).await.unwrap()
    });
    assert_eq!(answers.await, ["fr:a", "fr:b", "fr:a"]);
    assert_eq!(
        client.0.queries(),
        [r#"many ("fr", Some("en"), ["a", "b"])"#]
    );
}

/// Not `Clone`.
struct Service(Db);

impl Service {
    #[request_collapser(batch = "many", spawn)]
    async fn by_arc_reference(self: &Arc<Self>, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = |ids| self.0.rows(&ids), row_key = |row| self.key_of(row), spawn)]
    async fn by_arc(self: Arc<Self>, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "many", spawn)]
    async fn by_static_reference(&'static self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    async fn many(&self, ids: &[u64]) -> HashMap<u64, Row> {
        self.0.map(ids).await
    }

    fn key_of(&self, row: &Row) -> u64 {
        row.id
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_is_not_clone_may_be_an_arc_or_static() {
    let service = leak(Arc::new(Service(Db::new())));
    assert_batches(&service.0, |id| service.by_arc_reference(id)).await;
    assert_batches(&service.0, |id| Arc::clone(service).by_arc(id)).await;
    assert_batches(&service.0, |id| service.by_static_reference(id)).await;
}

#[tokio::test(start_paused = true)]
async fn contexts_and_compared_arguments_reach_the_batch() {
    type Hook = dyn Fn(&str) -> usize + Send + Sync;

    #[request_collapser(batch = "many", key = id, context(db, hook), spawn)]
    async fn one<T>(
        db: &'static Db,
        hook: &Arc<Hook>,
        tags: &[T],
        (a, b): (u8, u8),
        id: u64,
    ) -> Option<Row>
    where
        T: Clone + Eq + std::hash::Hash + Send + Sync + 'static,
    {
        db.log("arguments", (hook(""), tags.len(), a, b)).await;
        db.one(id).await
    }

    async fn many<T>(
        db: &Db,
        hook: &Arc<Hook>,
        tags: &[T],
        pair: (u8, u8),
        ids: &[u64],
    ) -> HashMap<u64, Row> {
        assert_eq!((hook("abc"), tags.len(), pair), (3, 1, (4, 5)));
        db.map(ids).await
    }

    let db = leak(Db::new());
    let hook: &Arc<Hook> = leak(Arc::new(str::len) as _);
    assert_batches(db, |id| one(db, hook, &['x'], (4, 5), id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_closure_needs_copies_only_of_what_it_names() {
    struct Local(Rc<Db>);

    impl Local {
        #[request_collapser(batch = |ids| db.map(&ids), context(db, local), scope = global, spawn)]
        async fn one(&self, db: Arc<Db>, local: &Rc<Db>, id: u64) -> Option<Row> {
            self.0
                .one(id)
                .await
                .or(local.one(id).await)
                .or(db.one(id).await)
        }
    }

    let (local, db) = (Local(Rc::default()), Arc::new(Db::new()));
    let one = |id| local.one(Arc::clone(&db), &local.0, id);
    assert_eq!(tokio::join!(one(1), one(2)), (Some(row(1)), Some(row(2))));
    assert_eq!(db.queries(), ["many [1, 2]"]);
    assert!(local.0.queries().is_empty());
}

#[tokio::test(start_paused = true)]
async fn errors_reach_their_callers() {
    #[request_collapser(batch = "many", spawn, on_error = |error| Error(format!("{id}: {error}")), on_missing = || Error("absent".into()))]
    async fn one(id: u64) -> Res<u64> {
        unreachable!("{id} is in the batch")
    }

    async fn many(ids: &[u64]) -> Result<Vec<(u64, Res<u64>)>, String> {
        match ids {
            [1, 2, 3] => Ok(vec![(1, Ok(10)), (2, Err(Error("refused".into())))]),
            _ => Err("down".into()),
        }
    }

    let error = |text: &str| Err(Error(text.into()));
    assert_eq!(
        spawn_each(1..=3, one).await,
        [Ok(10), error("refused"), error("absent")]
    );
    assert_eq!(
        spawn_each([7, 8], one).await,
        [error("7: down"), error("8: down")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_closure_need_not_name_a_receiver_that_is_taken_by_value() {
    struct Service;

    impl Service {
        #[request_collapser(batch = async |ids| vec![ids.len(); ids.len()], positional, spawn)]
        async fn batch_size(self: std::sync::Arc<Self>, id: u32) -> usize {
            unreachable!("{id}")
        }
    }

    let service = std::sync::Arc::new(Service);
    let sizes = tokio::join!(service.clone().batch_size(1), service.batch_size(2));
    assert_eq!(sizes, (2, 2));
}
