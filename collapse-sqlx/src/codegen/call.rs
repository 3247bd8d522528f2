//! One run of a query, as the read engine sees it: a scope, a key, a batch function and a body.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::BoxFuture;
use sqlx::postgres::PgArguments;
use sqlx::{Arguments, Execute, PgPool, Postgres, SqlStr};

use super::plan::{Plan, Site};
use super::rows::{Answer, Rows};
use super::values::{Key, Values};

#[derive(Debug)]
pub struct Call {
    plan: Arc<Plan>,
    pool: PgPool,
    own: OwnQuery,
    has_run_body: AtomicBool,
}

// sqlx's futures are large, and most calls run none of them. So they are boxed.
impl Call {
    pub fn scope(&self) -> usize {
        Arc::as_ptr(&self.plan).addr()
    }

    /// A key that gets `None` runs the body.
    pub fn batch(&self, keys: Vec<Key>) -> BoxFuture<'_, sqlx::Result<Vec<Option<Rows>>>> {
        Box::pin(async move {
            Ok(match self.plan.fetch(&self.pool, &keys).await? {
                Some(dealt) => dealt.into_iter().map(Some).collect(),
                None => vec![None; keys.len()],
            })
        })
    }

    pub fn body(&self, _: Key, _: impl Partition) -> BoxFuture<'_, Answer> {
        self.has_run_body.store(true, Relaxed);
        self.own.run(&self.pool, self.plan.site)
    }
}

/// The query as it would be sent without the attribute.
#[derive(Debug)]
pub(super) struct OwnQuery {
    text: SqlStr,
    arguments: PgArguments,
    is_persistent: bool,
}

impl OwnQuery {
    pub(super) fn of<'q>(mut query: impl Execute<'q, Postgres>) -> sqlx::Result<Self> {
        let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
        Ok(Self {
            arguments: arguments.unwrap_or_default(),
            is_persistent: query.persistent(),
            text: query.sql(),
        })
    }

    fn run<'a>(&self, pool: &'a PgPool, site: &'static Site) -> BoxFuture<'a, Answer> {
        let query = sqlx::query_with(self.text.clone(), self.arguments.clone());
        let query = query.persistent(self.is_persistent);
        Box::pin(async move {
            Ok(Rows::new(match site.statement.takes_first_row {
                true => query.fetch_optional(pool).await?.into_iter().collect(),
                false => query.fetch_all(pool).await?.into(),
            }))
        })
    }
}

/// The value of a `partition_by` that reads the arguments.
pub trait Partition: Hash + Eq + Clone + Send + Sync + 'static {}

impl<P: Hash + Eq + Clone + Send + Sync + 'static> Partition for P {}

type Collapsed = Box<dyn FnOnce(Arc<Call>, Key) -> BoxFuture<'static, Answer> + Send>;

/// The way into the generated `#[request_collapser]` function. It is closed if `when` is false.
pub struct Engine(Option<Collapsed>);

impl Engine {
    pub fn new<P, F>(
        partition: &Option<P>,
        collapsed: impl FnOnce(Arc<Call>, Key, P) -> F + Send + 'static,
    ) -> Self
    where
        P: Partition,
        F: Future<Output = Answer> + Send + 'static,
    {
        Self(partition.clone().map(|partition| -> Collapsed {
            Box::new(move |call, key| Box::pin(collapsed(call, key, partition)))
        }))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}

/// What becomes of the rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowUse {
    Borrowed,
    Taken,
}

/// All that the generated code knows of a query, except the query itself.
#[derive(Debug)]
pub struct Request {
    pub(super) site: &'static Site,
    pub(super) pool: PgPool,
    pub(super) values: Values,
    pub(super) engine: Engine,
}

impl Request {
    pub(super) async fn send(self, own: sqlx::Result<OwnQuery>, row_use: RowUse) -> Answer {
        let (
            Self {
                site,
                pool,
                values,
                engine,
            },
            own,
        ) = (self, own?);
        // The attribute knows sqlx's functions only by name, and one of the user's may differ.
        let is_as_written = own.text.as_str() == site.statement.text
            && own.arguments.len() == values.types.len()
            && own.is_persistent;
        let (true, Some(collapsed), Some((mut key, types))) =
            (is_as_written, engine.0, values.into_key())
        else {
            return own.run(&pool, site).await;
        };
        let plan = site.plan(&pool, types);
        if plan.is_refused() {
            return own.run(&pool, site).await;
        }
        if row_use == RowUse::Taken {
            key.make_unique();
        }

        let has_run_body = AtomicBool::new(false);
        let call = Arc::new(Call {
            plan,
            pool,
            own,
            has_run_body,
        });
        let rows = collapsed(Arc::clone(&call), key).await?;
        // The engine lets the callers of a key share a run of the body. Until the statement is
        // approved it may be volatile, and then each needs a run of its own.
        match call.has_run_body.load(Relaxed) || call.plan.is_approved() {
            true => Ok(rows),
            false => call.own.run(&call.pool, site).await,
        }
    }
}
