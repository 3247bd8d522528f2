use cached::macros::{cached, concurrent_cached};
use collapse_runtime::request_collapser;

use crate::support::*;

async fn assert_batches_and_then_caches<Fut>(db: &Db, call: impl Fn(u64) -> Fut)
where
    Fut: Future<Output = Row>,
{
    assert_eq!(tokio::join!(call(1), call(2)), (row(1), row(2)));
    assert_eq!(db.queries(), ["many [1, 2]"]);
    assert_eq!(tokio::join!(call(1), call(3)), (row(1), row(3)));
    assert_eq!(db.queries(), ["many [3]"]);
}

/// A test of a function that has these attributes, in this order.
macro_rules! caches {
    ($name:ident: $(#[$attribute:meta])*) => {
        #[tokio::test(start_paused = true)]
        async fn $name() {
            $(#[$attribute])*
            async fn one(id: u64) -> Row {
                DB.one(id).await.unwrap()
            }

            static DB: Db = Db::new();
            assert_batches_and_then_caches(&DB, one).await;
        }
    };
}

caches!(above: #[cached] #[request_collapser(batch = |ids| DB.map(&ids))]);
caches!(nested_above: #[cached(companions = false)] #[request_collapser(batch = |ids| DB.map(&ids))]);
caches!(below: #[request_collapser(batch = |ids| DB.map(&ids))] #[cached]);
caches!(concurrent_below: #[request_collapser(batch = |ids| DB.map(&ids))] #[concurrent_cached]);
