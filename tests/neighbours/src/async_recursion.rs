use async_recursion::async_recursion;
use collapse_runtime::request_collapser;

use crate::support::*;

#[async_recursion]
#[request_collapser(batch = |ids| db.map(&ids), context(db))]
async fn above(db: &Db, id: u64) -> Row {
    above(db, id + 1).await
}

#[request_collapser(batch = |ids| db.map(&ids), context(db))]
#[async_recursion]
async fn below(db: &Db, id: u64) -> Row {
    below(db, id + 1).await
}

#[tokio::test(start_paused = true)]
async fn a_body_may_call_its_own_function() {
    let db = &Db::new();
    let expected = ["many [1, 404]", "many [405]"];
    let answers = tokio::join!(above(db, 1), above(db, ABSENT));
    assert_eq!(answers, (row(1), row(405)));
    assert_eq!(db.queries(), expected);
    let answers = tokio::join!(below(db, 1), below(db, ABSENT));
    assert_eq!(answers, (row(1), row(405)));
    assert_eq!(db.queries(), expected);
}
