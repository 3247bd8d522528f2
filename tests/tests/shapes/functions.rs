//! The kinds of function that take the attribute.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use collapse_runtime::request_collapser;
use futures::future::BoxFuture;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Subscriber, instrument};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::*;

struct Service(Db);

impl Service {
    #[request_collapser(batch = "many")]
    async fn by_shared_reference(self: &Arc<Self>, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "consume_many")]
    async fn by_arc(self: Arc<Self>, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = |ids| self.consume_many(&ids))]
    async fn by_arc_and_closure(self: Arc<Self>, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "Self::many")]
    async fn by_path(&self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "many")]
    fn boxed(&self, id: u64) -> BoxFuture<'_, Option<Row>> {
        Box::pin(async move { self.0.one(id).await })
    }

    async fn many(&self, ids: &[u64]) -> HashMap<u64, Row> {
        self.0.map(ids).await
    }

    async fn consume_many(self: Arc<Self>, ids: &[u64]) -> HashMap<u64, Row> {
        self.0.map(ids).await
    }
}

#[tokio::test(start_paused = true)]
async fn every_receiver_batches() {
    let service = Arc::new(Service(Db::new()));
    let (db, handle) = (&service.0, || leak(Arc::clone(&service)));
    assert_batches(db, |id| handle().by_shared_reference(id)).await;
    assert_batches(db, |id| Arc::clone(&service).by_arc(id)).await;
    assert_batches(db, |id| Arc::clone(&service).by_arc_and_closure(id)).await;
    assert_batches(db, |id| handle().by_path(id)).await;
    assert_batches(db, |id| handle().boxed(id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_self_that_borrows_need_not_be_static() {
    struct View<'a>(&'a Db);

    impl View<'_> {
        #[request_collapser(batch = |ids| self.0.map(&ids))]
        async fn one(&self, id: u64) -> Option<Row> {
            self.0.one(id).await
        }
    }

    let task = tokio::spawn(async {
        let db = Db::new();
        let view = View(&db);
        assert_eq!(
            tokio::join!(view.one(1), view.one(2)),
            (Some(row(1)), Some(row(2)))
        );
        db.queries()
    });
    assert_eq!(task.await.unwrap(), ["many [1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn default_methods_batch() {
    trait Native: Sync {
        fn db(&self) -> &Db;

        #[request_collapser(batch = |ids| self.db().map(&ids))]
        async fn plain(&self, id: u64) -> Option<Row> {
            self.db().one(id).await
        }

        #[request_collapser(batch = |ids| self.db().map(&ids))]
        fn sendable(&self, id: u64) -> impl Future<Output = Option<Row>> + Send {
            async move { self.db().one(id).await }
        }
    }

    #[async_trait]
    trait Boxed: Sync {
        #[request_collapser(batch = "all")]
        async fn get(&self, id: u64) -> Option<Row> {
            unreachable!("{id} is in the batch")
        }

        async fn all(&self, ids: &[u64]) -> HashMap<u64, Row>;
    }

    impl Native for Db {
        fn db(&self) -> &Db {
            self
        }
    }

    #[async_trait]
    impl Boxed for Db {
        async fn all(&self, ids: &[u64]) -> HashMap<u64, Row> {
            self.map(ids).await
        }
    }

    let db = leak(Db::new());
    assert_batches(db, |id| db.plain(id)).await;
    assert_batches(db, |id| db.sendable(id)).await;
    assert_batches(db, |id| (db as &dyn Boxed).get(id)).await;
}

#[tokio::test(start_paused = true)]
async fn dyn_contexts_and_boxed_errors_can_be_spawned() {
    type Boxed = Box<dyn std::error::Error + Send + Sync>;

    #[async_trait]
    trait Backend: Send + Sync {
        async fn load(
            &self,
            names: &[&str],
        ) -> Result<Vec<Arc<dyn fmt::Display + Send + Sync>>, Boxed>;
    }

    #[async_trait]
    impl Backend for Db {
        async fn load(
            &self,
            names: &[&str],
        ) -> Result<Vec<Arc<dyn fmt::Display + Send + Sync>>, Boxed> {
            self.log("many", names).await;
            Ok(names.iter().map(|name| Arc::new(name.len()) as _).collect())
        }
    }

    impl dyn Backend {
        #[request_collapser(batch = "load", positional, on_error = |error| error.to_string().into())]
        async fn get(&self, name: &str) -> Result<Arc<dyn fmt::Display + Send + Sync>, Boxed> {
            Ok(Arc::new(name.to_owned()))
        }
    }

    #[request_collapser(batch = "many", context(backend), positional)]
    async fn get(
        backend: &Arc<dyn Backend>,
        name: &str,
    ) -> Result<Arc<dyn fmt::Display + Send + Sync>, Boxed> {
        backend.get(name).await
    }

    async fn many(
        backend: &Arc<dyn Backend>,
        names: &[&str],
    ) -> Result<Vec<Arc<dyn fmt::Display + Send + Sync>>, Boxed> {
        backend.load(names).await
    }

    let db = Arc::new(Db::new());
    let calls = ["a", "bb"].map(|name| (name, Arc::clone(&db) as Arc<dyn Backend>));
    let answers = spawn_each(calls, |(name, backend)| async move {
        let free = get(&backend, name).await.unwrap().to_string();
        free + &backend.get(name).await.unwrap().to_string()
    });
    assert_eq!(answers.await, ["11", "22"]);
    assert!(db.queries().contains(&r#"many ["a", "bb"]"#.to_owned()));
}

/// Records each span of this file's functions, with its fields.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Spans {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        if span.metadata().target() == module_path!() {
            let mut text = span.metadata().name().to_owned();
            span.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                text += &format!(" {field}={value:?}")
            });
            self.0.lock().unwrap().push(text);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn instrument_below_covers_every_call_and_above_covers_the_body() {
    #[request_collapser(batch = |ids| db.map(&ids), context(db), key = id)]
    #[instrument(skip(db, _unused))]
    async fn below(db: &Db, id: u64, _unused: ()) -> Row {
        db.one(id).await.unwrap_or(row(0))
    }

    #[instrument(skip(db))]
    #[request_collapser(batch = |ids| db.map(&ids), context(db))]
    async fn above(db: &Db, id: u64) -> Row {
        db.one(id).await.unwrap_or(row(0))
    }

    let spans = Spans::default();
    let _subscriber =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(spans.clone()));
    let db = leak(Db::new());
    assert_eq!(
        spawn_each([1, ABSENT], |id| below(db, id, ())).await,
        [row(1), row(0)]
    );
    assert_eq!(db.queries(), ["many [1, 404]", "one 404"]);
    assert_eq!(
        spawn_each([1, ABSENT], |id| above(db, id)).await,
        [row(1), row(0)]
    );
    assert_eq!(db.queries(), ["many [1, 404]", "one 404"]);
    assert_eq!(
        *spans.0.lock().unwrap(),
        ["below id=1", "below id=404", "above id=404"]
    );
}

#[tokio::test(start_paused = true)]
async fn instrument_records_nothing_that_a_pattern_leaves_out() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    struct Login {
        user: u64,
        password: String,
    }

    macro_rules! with_attributes {
        ($name:ident: $(#[$attribute:meta])*) => {
            $(#[$attribute])*
            async fn $name(Login { user, .. }: Login, _: &str, &(a, _): &(u8, u8)) -> u64 {
                user + u64::from(a)
            }
        };
    }

    with_attributes!(plain: #[instrument]);
    with_attributes!(above: #[instrument] #[request_collapser(batch = async |_| Vec::<u64>::new(), positional)]);
    with_attributes!(below: #[request_collapser(batch = async |_| vec![7], positional)] #[instrument]);

    #[request_collapser(batch = async |_| vec![7], positional, partition_by = user)]
    #[instrument(skip(password), fields(next = user.checked_add(1)))]
    async fn named(Login { user, ref password }: Login) -> u64 {
        user + password.len() as u64
    }

    let spans = Spans::default();
    let _subscriber =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(spans.clone()));
    let login = || Login {
        user: 1,
        password: "secret".to_owned(),
    };
    assert_eq!(plain(login(), "token", &(2, 3)).await, 3);
    assert_eq!(above(login(), "token", &(2, 3)).await, 3);
    assert_eq!(below(login(), "token", &(2, 3)).await, 7);
    assert_eq!(named(login()).await, 7);
    assert_eq!(
        *spans.0.lock().unwrap(),
        [
            "plain user=1 a=2",
            "above user=1 a=2",
            "below user=1 a=2",
            "named user=1 next=2"
        ]
    );
}

#[test]
fn the_future_holds_one_body_and_no_batch() {
    async fn large<T: Default>() -> T {
        let buffer = [0_u8; 4096];
        tokio::task::yield_now().await;
        std::hint::black_box(&buffer);
        T::default()
    }

    #[request_collapser(batch = |_| large::<HashMap<u64, u64>>())]
    async fn large_body(_id: u64) -> u64 {
        large().await
    }

    #[request_collapser(batch = |_| large::<HashMap<u64, u64>>())]
    async fn small_body(id: u64) -> u64 {
        id
    }

    assert!((4096..4096 + 128).contains(&size_of_val(&large_body(1))));
    assert!(size_of_val(&small_body(1)) <= 160);
}
