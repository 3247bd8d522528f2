//! The options that shape a call.

use std::collections::HashMap;
use std::sync::Arc;

use collapse_runtime::{Settings, request_collapser};

use crate::support::*;

async fn many(db: &Db, ids: &[u64]) -> HashMap<u64, Row> {
    db.map(ids).await
}

#[tokio::test(start_paused = true)]
async fn a_key_tuple_has_the_order_written_and_the_place_of_its_first_argument() {
    #[request_collapser(batch = many, key = (id, kind), context(db), positional)]
    async fn one(kind: char, db: &Db, id: u64, tenant: u8) -> u64 {
        db.log("one", (kind, id, tenant)).await;
        0
    }

    async fn many(keys: &[(u64, char)], db: &Db, tenant: u8) -> Vec<u64> {
        db.log("many", (keys, tenant)).await;
        keys.iter().map(|key| key.0).collect()
    }

    let db = leak(Db::new());
    assert_eq!(spawn_each([1, 2], |id| one('k', db, id, 9)).await, [1, 2]);
    assert_eq!(db.queries(), ["many ([(1, 'k'), (2, 'k')], 9)"]);
}

#[tokio::test(start_paused = true)]
async fn a_context_passed_by_value_is_cloned_for_the_batch() {
    #[derive(Clone)]
    struct Pool(Arc<Db>);

    #[request_collapser(batch = async move |ids| { let Pool(db) = pool; db.map(&ids).await }, context(pool), scope = global)]
    async fn one(pool: Pool, id: u64) -> Option<Row> {
        pool.0.one(id).await
    }

    let pool = Pool(Arc::default());
    assert_batches(&pool.0, |id| one(pool.clone(), id)).await;
}

#[tokio::test(start_paused = true)]
async fn closures_may_give_a_future_in_any_way() {
    #[request_collapser(batch = |ids| async move { db.map(&ids).await }, context(db))]
    async fn block(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    #[request_collapser(batch = |mut ids: Vec<u64>| { ids.sort(); async move { db.map(&ids).await } }, context(db))]
    async fn statements(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    #[request_collapser(context(db), batch = async |ids| {
        if ids.len() > 9 {
            return Err(Error("too many".into()));
        }
        Ok(db.map(&ids).await)
    })]
    async fn early_return(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    #[request_collapser(batch = |ids| { let ids = &ids[..]; db.map(ids) }, context(db))]
    async fn borrowing(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    let db = leak(Db::new());
    assert_batches(db, |id| block(db, id)).await;
    assert_batches(db, |id| statements(db, id)).await;
    assert_batches(db, |id| early_return(db, id)).await;
    assert_batches(db, |id| borrowing(db, id)).await;
}

#[tokio::test(start_paused = true)]
async fn on_missing_fallback_runs_the_body_of_an_optional_function() {
    #[request_collapser(batch = "many", context(db), on_missing = fallback)]
    async fn one(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    let db = leak(Db::new());
    let answers = spawn_each([1, ABSENT, ABSENT], |id| one(db, id)).await;
    assert_eq!(answers, [Some(row(1)), None, None]);
    assert_eq!(db.queries(), ["many [1, 404]", "one 404"]);
}

#[tokio::test(start_paused = true)]
async fn on_missing_default_needs_no_second_query() {
    #[request_collapser(batch = async |ids| [(ids[1], 5)], on_missing = default)]
    async fn count(id: u64) -> Res<u32> {
        Err(Error(format!("body {id}")))
    }

    // `Row` has no default, but `Option<Row>` has.
    #[request_collapser(batch = "many", context(db), on_missing = default)]
    async fn optional(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    assert_eq!(spawn_each([1, 2], count).await, [Ok(0), Ok(5)]);
    let db = Db::new();
    assert_eq!(optional(&db, ABSENT).await, None);
    assert_eq!(db.queries(), ["many [404]"]);
}

#[tokio::test(start_paused = true)]
async fn on_missing_fallback_applies_to_an_empty_group() {
    #[request_collapser(batch = |ids| db.rows(&ids), context(db), group_by = |row| row.id, on_missing = fallback)]
    async fn one(db: &Db, id: u64) -> Vec<Row> {
        Vec::from_iter(db.one(id).await)
    }

    let db = leak(Db::new());
    assert_eq!(
        spawn_each([1, ABSENT], |id| one(db, id)).await,
        [vec![row(1)], vec![]]
    );
    assert_eq!(db.queries(), ["many [1, 404]", "one 404"]);
}

type Boxed = Box<dyn std::error::Error + Send + Sync>;

async fn failing(db: &Db, ids: &[u64]) -> Result<HashMap<u64, Row>, Boxed> {
    db.log("many", ids).await;
    Err("down".into())
}

#[tokio::test(start_paused = true)]
async fn a_boxed_error_sends_callers_to_the_body() {
    #[request_collapser(batch = "failing", context(db))]
    async fn one(db: &Db, id: u64) -> Result<Row, Boxed> {
        Ok(db.one(id).await.ok_or("absent")?)
    }

    let db = leak(Db::new());
    let answers = spawn_each([1, ABSENT], |id| async move {
        one(db, id).await.map_err(|error| error.to_string())
    });
    assert_eq!(answers.await, [Ok(row(1)), Err("absent".into())]);
    assert_eq!(db.queries(), ["many [1, 404]", "one 1", "one 404"]);
}

#[tokio::test(start_paused = true)]
async fn on_error_builds_each_callers_own_error_and_runs_no_body() {
    #[request_collapser(batch = "failing", context(db), on_error = |error| format!("{id}: {error}").into())]
    async fn one(db: &Db, id: u64) -> Result<Option<Row>, Boxed> {
        Ok(db.one(id).await)
    }

    let db = leak(Db::new());
    let answers = spawn_each([1, 2], |id| async move {
        one(db, id).await.unwrap_err().to_string()
    });
    assert_eq!(answers.await, ["1: down", "2: down"]);
    assert_eq!(db.queries(), ["many [1, 2]"]);
}

impl Error {
    fn from_batch(error: &Boxed) -> Self {
        Self(error.to_string())
    }
}

#[tokio::test(start_paused = true)]
async fn on_error_may_name_a_function() {
    #[request_collapser(batch = "failing", context(db), on_error = Error::from_batch)]
    async fn one(db: &Db, id: u64) -> Res<Option<Row>> {
        Ok(db.one(id).await)
    }

    let db = Db::new();
    assert_eq!(one(&db, 1).await, Err(Error("down".into())));
    assert_eq!(db.queries(), ["many [1]"]);
}

#[tokio::test(start_paused = true)]
async fn on_error_may_read_a_destructured_argument() {
    #[request_collapser(batch = "many", on_error = |error| Error(format!("{a} {b} {error}")))]
    async fn one((a, b): (u64, u64)) -> Res<u64> {
        Ok(a + b)
    }

    async fn many(_: &[(u64, u64)]) -> Result<HashMap<(u64, u64), u64>, Boxed> {
        Err("down".into())
    }

    assert_eq!(one((1, 2)).await, Err(Error("1 2 down".into())));
}

#[tokio::test(start_paused = true)]
async fn settings_find_a_function_by_its_name_or_path() {
    #[request_collapser(batch = "many", context(db), name = "shapes.named")]
    async fn named(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    let db = Db::new();
    let off = Settings::new().enabled(false);
    off.clone().apply_to("shapes.named").unwrap();
    off.apply_to("shapes::options::unnamed").unwrap();
    tokio::join!(named(&db, 1), unnamed(&db, 2));
    assert_eq!(db.queries(), ["one 1", "one 2"]);
}

#[request_collapser(batch = "many", context(db))]
async fn unnamed(db: &Db, id: u64) -> Option<Row> {
    db.one(id).await
}

#[tokio::test(start_paused = true)]
async fn numbers_may_be_constant_expressions_of_generics() {
    struct Paged<const PAGE: usize>(Db);

    impl<const PAGE: usize> Paged<PAGE> {
        const WAIT_MS: u64 = 100;

        #[request_collapser(batch = |ids| self.0.map(&ids), max_batch_size = PAGE * 2, max_wait_ms = Self::WAIT_MS)]
        async fn one(&self, id: u64) -> Option<Row> {
            self.0.one(id).await
        }
    }

    let paged = leak(Paged::<1>(Db::new()));
    spawn_each(1..=3, |id| paged.one(id)).await;
    assert_eq!(paged.0.queries(), ["many [1, 2]", "many [3]"]);
}
