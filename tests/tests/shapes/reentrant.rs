//! A batch function that calls the annotated function, in each kind of function.

use std::collections::HashMap;

use async_trait::async_trait;
use collapse_runtime::request_collapser;
use futures::future::BoxFuture;

use crate::support::*;

type Rows = HashMap<u64, Option<Row>>;

/// The body of a batch function that loads its keys one by one.
macro_rules! one_by_one {
    ($db:expr, $ids:ident, |$id:ident| $one:expr) => {{
        $db.log("many", $ids).await;
        let mut rows = Rows::new();
        for &$id in $ids {
            rows.insert($id, $one.await);
        }
        rows
    }};
}

async fn assert_reenters<Fut>(db: &Db, call: impl Fn(u64) -> Fut)
where
    Fut: Future<Output = Option<Row>> + Send + 'static,
{
    let start = tokio::time::Instant::now();
    assert_eq!(
        spawn_each([1, 2, 1], call).await,
        [1, 2, 1].map(|id| Some(row(id)))
    );
    assert_eq!(db.queries(), ["many [1, 2]", "one 1", "one 2"]);
    assert!(start.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_free_function() {
    #[request_collapser(batch = "many", context(db))]
    async fn one(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    async fn many(db: &Db, ids: &[u64]) -> Rows {
        one_by_one!(db, ids, |id| one(db, id))
    }

    let db = leak(Db::new());
    assert_reenters(db, |id| one(db, id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_method_of_a_generic_impl() {
    struct Service<T>(Db, T);

    impl<T> Service<T> {
        #[request_collapser(batch = "many")]
        async fn one(&self, id: u64) -> Option<Row> {
            self.0.one(id).await
        }

        async fn many(&self, ids: &[u64]) -> Rows {
            one_by_one!(self.0, ids, |id| self.one(id))
        }
    }

    let service = leak(Service(Db::new(), ()));
    assert_reenters(&service.0, |id| service.one(id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_native_trait_with_a_default_batch() {
    trait Store {
        async fn get(&self, id: u64) -> Option<Row>;

        async fn many(&self, db: &Db, ids: &[u64]) -> Rows {
            one_by_one!(db, ids, |id| self.get(id))
        }
    }

    impl Store for Db {
        #[request_collapser(batch = |ids| self.many(self, &ids))]
        async fn get(&self, id: u64) -> Option<Row> {
            self.one(id).await
        }
    }

    let db = leak(Db::new());
    assert_reenters(db, |id| db.get(id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_trait_that_promises_send_with_a_boxed_batch() {
    trait Store {
        fn get(&self, id: u64) -> impl Future<Output = Option<Row>> + Send;
        fn many<'a>(&'a self, ids: &'a [u64]) -> BoxFuture<'a, Rows>;
    }

    impl Store for Db {
        #[request_collapser(batch = "many")]
        async fn get(&self, id: u64) -> Option<Row> {
            self.one(id).await
        }

        fn many<'a>(&'a self, ids: &'a [u64]) -> BoxFuture<'a, Rows> {
            Box::pin(async move { one_by_one!(self, ids, |id| self.get(id)) })
        }
    }

    let db = leak(Db::new());
    assert_reenters(db, |id| db.get(id)).await;
}

#[tokio::test(start_paused = true)]
async fn an_async_trait() {
    #[async_trait]
    trait Store {
        async fn get(&self, id: u64) -> Option<Row>;
        async fn many(&self, ids: &[u64]) -> Rows;
    }

    #[async_trait]
    impl Store for Db {
        #[request_collapser(batch = "many")]
        async fn get(&self, id: u64) -> Option<Row> {
            self.one(id).await
        }

        async fn many(&self, ids: &[u64]) -> Rows {
            one_by_one!(self, ids, |id| self.get(id))
        }
    }

    let db = leak(Db::new());
    assert_reenters(db, |id| db.get(id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_body_that_calls_the_batch_function() {
    #[request_collapser(batch = |ids| db.map(&ids), context(db), on_missing = fallback)]
    async fn one(db: &Db, id: u64) -> Option<Row> {
        db.map(&[id]).await.remove(&id)
    }

    let db = leak(Db::new());
    assert_eq!(
        spawn_each([1, ABSENT], |id| one(db, id)).await,
        [Some(row(1)), None]
    );
    assert_eq!(db.queries(), ["many [1, 404]", "many [404]"]);
}
