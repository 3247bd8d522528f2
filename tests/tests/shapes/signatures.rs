//! Single and batch pairs in the forms that real services give them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use async_trait::async_trait;
use collapse_runtime::{Scope, request_collapser};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn unordered_rows_under_async_trait_and_instrument() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    struct Id(u64);

    #[async_trait]
    trait Store: Sync {
        async fn one(&self, id: &Id) -> anyhow::Result<Option<Row>>;
        async fn many(&self, ids: &[Id]) -> anyhow::Result<Vec<Row>>;
    }

    #[async_trait]
    impl Store for Db {
        #[request_collapser(batch = "many", row_key = |row| Id(row.id))]
        #[tracing::instrument(skip(self), err)]
        async fn one(&self, id: &Id) -> anyhow::Result<Option<Row>> {
            anyhow::ensure!(id.0 > 0, "ids start at 1");
            Ok(self.one(id.0).await)
        }

        #[tracing::instrument(skip(self))]
        async fn many(&self, ids: &[Id]) -> anyhow::Result<Vec<Row>> {
            let ids: Vec<_> = ids.iter().map(|id| id.0).collect();
            Ok(self.rows(&ids).await)
        }
    }

    let db = leak(Db::new());
    let store: &dyn Store = db;
    assert_batches(db, |id| async move { store.one(&Id(id)).await.unwrap() }).await;
}

#[tokio::test(start_paused = true)]
async fn a_str_key_whose_body_gives_not_found() {
    struct Names(Db);

    impl Names {
        #[request_collapser(batch = "many", row_key = |row| row.name)]
        async fn one(&self, name: &str) -> Res<Row> {
            self.0.log("one", name).await;
            Err(Error(format!("no {name}")))
        }

        #[allow(clippy::needless_lifetimes)]
        async fn many<'a>(&self, names: &'a [String]) -> Res<Vec<Row>> {
            self.0.log("many", names).await;
            Ok(vec![row(1)])
        }
    }

    let names = leak(Names(Db::new()));
    let answers = spawn_each(["row 1", "x"], |name| names.one(name)).await;
    assert_eq!(answers, [Ok(row(1)), Err(Error("no x".into()))]);
    assert_eq!(names.0.queries(), [r#"many ["row 1", "x"]"#, r#"one "x""#]);
}

#[tokio::test(start_paused = true)]
async fn positional_values_in_a_generic_impl_with_an_associated_error() {
    trait Store<K, T> {
        type Err;
        async fn one(&self, key: &K) -> Result<Option<T>, Self::Err>;
        async fn many(&self, keys: &[K]) -> Result<Vec<Option<T>>, Self::Err>;
    }

    struct Table<K, T>(Db, HashMap<K, T>);

    impl<K, T> Store<K, T> for Table<K, T>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
        T: Clone + Send + Sync + 'static,
    {
        type Err = Error;

        #[request_collapser(batch = "many", positional)]
        async fn one(&self, key: &K) -> Result<Option<T>, Self::Err> {
            self.0.log("one", ()).await;
            Ok(self.1.get(key).cloned())
        }

        async fn many(&self, keys: &[K]) -> Result<Vec<Option<T>>, Self::Err> {
            self.0.log("many", keys.len()).await;
            Ok(keys.iter().map(|key| self.1.get(key).cloned()).collect())
        }
    }

    let table = leak(Table(Db::new(), HashMap::from([('a', 1), ('c', 3)])));
    let answers = spawn_each(&['c', 'b', 'a'], |key| table.one(key)).await;
    assert_eq!(answers, [Ok(Some(3)), Ok(None), Ok(Some(1))]);
    assert_eq!(table.0.queries(), ["many 3"]);
}

#[tokio::test(start_paused = true)]
async fn two_arguments_converted_to_the_batchs_own_key() {
    #[derive(Debug, PartialEq, Eq, Hash)]
    struct Key(u8, u64);
    struct Cells(Db);

    impl Cells {
        #[request_collapser(batch = async |keys| -> Res<HashMap<(u8, u64), Row>> {
            let found = self.many(keys.into_iter().map(|(a, b)| Key(a, b)).collect()).await?;
            Ok(found.into_iter().map(|(Key(a, b), row)| ((a, b), row)).collect())
        })]
        async fn one(&self, sheet: u8, cell: u64) -> Res<Option<Row>> {
            Ok(self.0.one(u64::from(sheet) * 10 + cell).await)
        }

        async fn many(&self, keys: Vec<Key>) -> Res<HashMap<Key, Row>> {
            self.0.log("many", &keys).await;
            let entry = |Key(a, b)| (Key(a, b), row(u64::from(a) * 10 + b));
            Ok(keys.into_iter().map(entry).collect())
        }
    }

    let cells = leak(Cells(Db::new()));
    let answers = spawn_each([(1, 2), (2, 1)], |(a, b)| cells.one(a, b)).await;
    assert_eq!(answers, [Ok(Some(row(12))), Ok(Some(row(21)))]);
    assert_eq!(cells.0.queries(), ["many [Key(1, 2), Key(2, 1)]"]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_and_an_argument_that_only_the_batch_takes() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    struct Tenant(u64);
    struct Docs(Db);

    impl Docs {
        #[request_collapser(batch = |ids| self.many(tenant, &ids, true), key = id)]
        async fn one(&self, tenant: Tenant, id: u64) -> Res<Option<Row>> {
            Ok(self.0.one(tenant.0 + id).await)
        }

        async fn many(&self, tenant: Tenant, ids: &[u64], full: bool) -> Res<HashMap<u64, Row>> {
            self.0.log("many", (tenant.0, ids, full)).await;
            Ok(ids.iter().map(|id| (*id, row(tenant.0 + id))).collect())
        }
    }

    let docs = leak(Docs(Db::new()));
    let calls = [(10, 1), (20, 1), (10, 2)];
    let answers = spawn_each(calls, |(tenant, id)| docs.one(Tenant(tenant), id)).await;
    assert_eq!(answers, [11, 21, 12].map(|id| Ok(Some(row(id)))));
    assert_eq!(
        docs.0.queries(),
        ["many (10, [1, 2], true)", "many (20, [1], true)"]
    );
}

#[tokio::test(start_paused = true)]
async fn one_parent_to_many_rows() {
    struct Tree(Db);

    impl Tree {
        #[request_collapser(batch = "many", key = parent, group_by = |row| row.id / 10)]
        async fn one(&self, parent: u64, level: u8) -> Res<Vec<Row>> {
            self.0.log("one", (parent, level)).await;
            Ok(Vec::new())
        }

        async fn many(&self, parents: &[u64], level: u8) -> Res<Vec<Row>> {
            self.0.log("many", (parents, level)).await;
            Ok([12, 21, 11].map(row).into())
        }
    }

    let tree = leak(Tree(Db::new()));
    let answers = spawn_each([1, 2, 3], |parent| tree.one(parent, 7)).await;
    assert_eq!(
        answers,
        [Ok(vec![row(12), row(11)]), Ok(vec![row(21)]), Ok(vec![])]
    );
    assert_eq!(tree.0.queries(), ["many ([1, 2, 3], 7)"]);
}

#[tokio::test(start_paused = true)]
async fn an_arc_context_and_a_batch_that_takes_any_iterator() {
    struct Store;

    impl Store {
        #[request_collapser(batch = "many", context(db))]
        async fn one(&self, db: &Arc<Db>, id: u64) -> Result<Option<Row>, ()> {
            Ok(db.one(id).await)
        }

        #[request_collapser(batch = |ids| self.many(db, ids), context(db))]
        async fn by_closure(&self, db: &Arc<Db>, id: u64) -> Result<Option<Row>, ()> {
            Ok(db.one(id).await)
        }

        async fn many(
            &self,
            db: &Arc<Db>,
            ids: impl IntoIterator<Item = u64>,
        ) -> Result<HashMap<u64, Row>, ()> {
            Ok(db.map(&Vec::from_iter(ids)).await)
        }
    }

    let db = Arc::new(Db::new());
    let handle = || leak(Arc::clone(&db));
    let one = |db, id| async move { Store.one(db, id).await.unwrap() };
    assert_batches(&db, |id| one(handle(), id)).await;
    let by_closure = |db, id| async move { Store.by_closure(db, id).await.unwrap() };
    assert_batches(&db, |id| by_closure(handle(), id)).await;
}

#[tokio::test(start_paused = true)]
async fn ordered_collections_in_a_native_async_trait() {
    trait Store {
        fn get(&self, id: u64) -> impl Future<Output = Res<Option<Row>>> + Send;
        fn many(&self, ids: BTreeSet<u64>) -> impl Future<Output = Res<BTreeMap<u64, Row>>> + Send;
    }

    impl Store for Db {
        #[request_collapser(batch = "many")]
        async fn get(&self, id: u64) -> Res<Option<Row>> {
            Ok(self.one(id).await)
        }

        async fn many(&self, ids: BTreeSet<u64>) -> Res<BTreeMap<u64, Row>> {
            Ok(self.map(&Vec::from_iter(ids)).await.into_iter().collect())
        }
    }

    let db = leak(Db::new());
    assert_batches(db, |id| async move { db.get(id).await.unwrap() }).await;
}

struct Cache(u64);

impl Row {
    #[request_collapser(batch = "Self::many", context(db, cache), row_key = |row| row.id)]
    async fn one(id: u64, db: &Db, cache: &Cache) -> Res<Option<Self>> {
        Ok(db.one(id + cache.0).await)
    }

    async fn many(ids: &[u64], db: &Db, _: &Cache) -> Res<Vec<Self>> {
        Ok(db.rows(ids).await)
    }
}

#[tokio::test(start_paused = true)]
async fn an_associated_function_with_two_contexts() {
    let (db, cache) = (leak(Db::new()), leak(Cache(0)));
    assert_batches(
        db,
        |id| async move { Row::one(id, db, cache).await.unwrap() },
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_service_cloned_for_each_request() {
    #[derive(Clone, Default)]
    struct Service {
        db: Arc<Db>,
        scope: Scope,
    }

    impl Service {
        #[request_collapser(batch = "many", scope = self.scope)]
        async fn one(&self, id: u64) -> Option<Row> {
            self.db.one(id).await
        }

        async fn many(&self, ids: &[u64]) -> HashMap<u64, Row> {
            self.db.map(ids).await
        }
    }

    let (a, b) = (Service::default(), Service::default());
    let requests = [(a.clone(), 1), (b.clone(), 1), (a.clone(), 2)];
    let answers = spawn_each(
        requests,
        |(service, id)| async move { service.one(id).await },
    )
    .await;
    assert_eq!(answers, [1, 1, 2].map(|id| Some(row(id))));
    assert_eq!(a.db.queries(), ["many [1, 2]"]);
    assert_eq!(b.db.queries(), ["many [1]"]);
}
