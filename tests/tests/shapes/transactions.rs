//! `context(db: Type)`: only that type shares a batch, so a transaction runs the body.

use std::sync::Arc;

use async_trait::async_trait;
use collapse_runtime::{request_collapser, write_collapser};
use tokio::join;

trait Connection: Send + Sync {
    fn name(&self) -> &str;
}

#[derive(Clone)]
struct Pool;

#[derive(Clone)]
struct Transaction<'a>(&'a str);

impl Connection for Pool {
    fn name(&self) -> &str {
        "pool"
    }
}

impl Connection for Transaction<'_> {
    fn name(&self) -> &str {
        self.0
    }
}

impl<C: Connection> Connection for &C {
    fn name(&self) -> &str {
        C::name(self)
    }
}

async fn many(name: &str, ids: Vec<u32>) -> Vec<String> {
    vec![format!("{name} {ids:?}"); ids.len()]
}

/// `$lend` makes the argument of a connection.
macro_rules! assert_only_pools_share {
    ($get:expr, $($lend:tt)*) => {
        let name = String::from("x");
        let (pool, other_pool) = (($($lend)*(Pool)), ($($lend)*(Pool)));
        let (x, y) = (($($lend)*(Transaction(&name))), ($($lend)*(Transaction("y"))));
        let answers = join!($get(x, 1), $get(pool, 1), $get(y, 1), $get(other_pool, 2));
        assert_eq!(<[String; 4]>::from(answers), ["x", "pool [1, 2]", "y", "pool [1, 2]"]);
    };
}

#[tokio::test(start_paused = true)]
async fn impl_trait_behind_a_reference_or_a_wrapper_or_by_value() {
    #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: Pool), scope = global)]
    async fn borrowed(db: &(impl Connection + Clone), _id: u32) -> String {
        db.name().to_owned()
    }

    #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: Pool), scope = global)]
    async fn wrapped(db: Box<impl Connection + Clone>, _id: u32) -> String {
        db.name().to_owned()
    }

    #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: Pool), scope = global)]
    async fn by_value(db: impl Connection + Clone, _id: u32) -> String {
        db.name().to_owned()
    }

    assert_only_pools_share!(borrowed, &);
    assert_only_pools_share!(wrapped, Box::new);
    assert_only_pools_share!(by_value, &);
}

#[tokio::test(start_paused = true)]
async fn a_type_parameter_or_the_whole_type() {
    #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: Pool), scope = global)]
    async fn part<C: Connection + Clone>(db: Box<C>, _id: u32) -> String {
        db.name().to_owned()
    }

    #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: Arc<Pool>), scope = global)]
    async fn whole<C: Connection>(db: Arc<C>, _id: u32) -> String {
        db.name().to_owned()
    }

    assert_only_pools_share!(part, Box::new);
    assert_only_pools_share!(whole, Arc::new);
}

#[tokio::test(start_paused = true)]
async fn under_async_trait_and_beside_when() {
    #[async_trait]
    trait Repository {
        async fn get<C: Connection>(db: &C, id: u32) -> String;
    }

    #[async_trait]
    impl Repository for () {
        #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: Pool), scope = global, when = id > 0)]
        async fn get<C: Connection>(db: &C, id: u32) -> String {
            let _ = id;
            db.name().to_owned()
        }
    }

    assert_only_pools_share!(<()>::get, &);
    assert_eq!(<()>::get(&Pool, 0).await, "pool");
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_transaction_runs_the_body() {
    #[write_collapser(batch = |ids| many(db.name(), ids.to_vec()), independent, positional, context(db: Pool), scope = global, window_ms = 1)]
    async fn save(db: &(impl Connection + Clone + 'static), _id: u32) -> String {
        db.name().to_owned()
    }

    let x = Transaction("x");
    let results = join!(save(&x, 1), save(&Pool, 2), save(&x, 3), save(&Pool, 4));
    assert_eq!(
        <[String; 4]>::from(results),
        ["x", "pool [2, 4]", "x", "pool [2, 4]"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_underscore_lets_any_type_share() {
    #[request_collapser(batch = |ids| many(db.name(), ids), positional, context(db: _), scope = global, when = db.name() == "pool")]
    async fn get(db: &dyn Connection, _id: u32) -> String {
        db.name().to_owned()
    }

    assert_only_pools_share!(get, &);
}
