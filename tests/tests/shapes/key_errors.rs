//! Errors that belong to one key: a `Result` for each key, and `on_missing = || ..`.

use std::cell::Cell;
use std::collections::HashMap;

use collapse_runtime::{request_collapser, request_scope};

use crate::support::*;

const REFUSED: u64 = 13;

fn checked<E>(id: u64, error: impl FnOnce(String) -> E) -> Result<Row, E> {
    match id {
        REFUSED => Err(error(format!("batch refused {id}"))),
        _ => Ok(row(id)),
    }
}

async fn pairs(db: &Db, ids: &[u64]) -> Vec<(u64, Res<Row>)> {
    let present = db.rows(ids).await.into_iter().map(|row| row.id);
    present.map(|id| (id, checked(id, Error))).collect()
}

async fn body(db: &Db, id: u64) -> Res<Row> {
    db.log("one", id).await;
    Err(Error(format!("body refused {id}")))
}

fn error<T>(text: &str) -> Res<T> {
    Err(Error(text.into()))
}

#[tokio::test(start_paused = true)]
async fn an_error_fails_one_caller_and_nothing_is_sent_again() {
    #[request_collapser(batch = "pairs", context(db))]
    async fn paired(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    #[request_collapser(batch = async |ids| Res::Ok(HashMap::<_, _>::from_iter(pairs(db, &ids).await)), context(db))]
    async fn mapped(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    #[request_collapser(batch = "in_order", context(db), positional)]
    async fn positional(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    async fn in_order(db: &Db, ids: &[u64]) -> Vec<Res<Row>> {
        db.log("many", ids).await;
        ids.iter().map(|id| checked(*id, Error)).collect()
    }

    let (db, ids) = (leak(Db::new()), [1, REFUSED, 2]);
    let expected = [Ok(row(1)), error("batch refused 13"), Ok(row(2))];
    assert_eq!(spawn_each(ids, |id| paired(db, id)).await, expected);
    assert_eq!(spawn_each(ids, |id| mapped(db, id)).await, expected);
    assert_eq!(spawn_each(ids, |id| positional(db, id)).await, expected);
    assert_eq!(db.queries(), ["many [1, 13, 2]"; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_optional_function_takes_results_with_or_without_the_option() {
    #[request_collapser(batch = "pairs", context(db))]
    async fn plain(db: &Db, id: u64) -> Res<Option<Row>> {
        body(db, id).await.map(Some)
    }

    #[request_collapser(batch = "options", context(db), positional)]
    async fn optional(db: &Db, id: u64) -> Res<Option<Row>> {
        body(db, id).await.map(Some)
    }

    async fn options(db: &Db, ids: &[u64]) -> Vec<Res<Option<Row>>> {
        db.log("many", ids).await;
        let find = |id| (id != ABSENT).then(|| checked(id, Error)).transpose();
        ids.iter().copied().map(find).collect()
    }

    let (db, ids) = (leak(Db::new()), [1, REFUSED, ABSENT]);
    let expected = [Ok(Some(row(1))), error("batch refused 13"), Ok(None)];
    assert_eq!(spawn_each(ids, |id| plain(db, id)).await, expected);
    assert_eq!(spawn_each(ids, |id| optional(db, id)).await, expected);
    assert_eq!(db.queries(), ["many [1, 13, 404]"; 2]);
}

#[tokio::test(start_paused = true)]
async fn further_callers_get_a_clone_even_of_an_error_that_is_not_sync() {
    #[request_collapser(batch = "many", context(db), positional)]
    async fn one(db: &Db, id: u64) -> Result<Row, Cell<usize>> {
        db.log("one", id).await;
        Err(Cell::new(0))
    }

    async fn many(db: &Db, ids: &[u64]) -> Vec<Result<Row, Cell<usize>>> {
        db.log("many", ids).await;
        let find = |id: &u64| checked(*id, |_| Cell::new(7));
        ids.iter().map(find).collect()
    }

    let db = leak(Db::new());
    let answers = spawn_each([REFUSED; 3], |id| one(db, id)).await;
    assert_eq!(answers, vec![Err(Cell::new(7)); 3]);
    assert_eq!(db.queries(), ["many [13]"]);
}

#[tokio::test(start_paused = true)]
async fn further_callers_run_the_body_if_the_error_is_not_clone() {
    #[request_collapser(batch = "pairs", context(db))]
    async fn one(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    let db = leak(Db::new());
    let answers = spawn_each([REFUSED; 2], |id| one(db, id)).await;
    assert!(answers.contains(&error("batch refused 13")));
    assert!(answers.contains(&error("body refused 13")));
    assert_eq!(db.queries(), ["many [13]", "one 13"]);
}

#[tokio::test(start_paused = true)]
async fn errors_are_not_cached() {
    #[request_collapser(batch = "pairs", context(db), scope = global, request_cache, on_missing = || Error("absent".into()))]
    async fn one(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    let db = Db::new();
    request_scope(async {
        for _ in 0..2 {
            let answers = tokio::join!(one(&db, 1), one(&db, REFUSED), one(&db, ABSENT));
            let expected = (Ok(row(1)), error("batch refused 13"), error("absent"));
            assert_eq!(answers, expected);
        }
    })
    .await;
    let mut queries = db.queries();
    queries.retain(|query| query != "many [1, 13, 404]");
    assert!(queries == ["many [13, 404]"] || queries == ["many [404, 13]"]);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_a_result_stays_a_value() {
    type Verdict = Result<Row, String>;

    #[request_collapser(batch = "many", context(db), scope = global, positional, request_cache)]
    async fn one(db: &Db, id: u64) -> Result<Verdict, String> {
        db.log("one", id).await;
        Err("body".into())
    }

    async fn many(db: &Db, ids: &[u64]) -> Vec<Verdict> {
        db.log("many", ids).await;
        ids.iter().map(|id| checked(*id, String::from)).collect()
    }

    let db = Db::new();
    let twice = async { [one(&db, REFUSED).await, one(&db, REFUSED).await] };
    let verdict = Ok(Err("batch refused 13".to_owned()));
    assert_eq!(request_scope(twice).await, [verdict.clone(), verdict]);
    assert_eq!(db.queries(), ["many [13]"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_with_a_value_and_an_error_falls_back() {
    #[request_collapser(batch = async |ids| [(ids[0], Ok(row(1))), (ids[0], error("twice"))], context(db))]
    async fn one(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    let db = Db::new();
    assert_eq!(one(&db, 1).await, error("body refused 1"));
    assert_eq!(db.queries(), ["one 1"]);
}

#[tokio::test(start_paused = true)]
async fn on_missing_builds_each_callers_own_error_and_runs_no_body() {
    #[request_collapser(batch = |ids| db.map(&ids), context(db), on_missing = || Error(format!("no {id}")))]
    async fn required(db: &Db, id: u64) -> Res<Row> {
        body(db, id).await
    }

    #[request_collapser(batch = |ids| db.rows(&ids), context(db), group_by = |row| row.id, on_missing = || Error(format!("no {id}")))]
    async fn grouped(db: &Db, id: u64) -> Res<Vec<Row>> {
        Ok(vec![body(db, id).await?])
    }

    let (db, ids) = (leak(Db::new()), [1, ABSENT, ABSENT]);
    assert_eq!(
        spawn_each(ids, |id| required(db, id)).await,
        [Ok(row(1)), error("no 404"), error("no 404")]
    );
    assert_eq!(
        spawn_each(ids, |id| grouped(db, id)).await,
        [Ok(vec![row(1)]), error("no 404"), error("no 404")]
    );
    assert_eq!(db.queries(), ["many [1, 404]"; 2]);
}
