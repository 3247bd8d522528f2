//! The way from sqlx's query types to a call, and back.

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::query::{QueryAs, QueryScalar};
use sqlx::{Describe, Either, Execute, Executor, FromRow, PgPool, Postgres, SqlStr};

use super::call::{Engine, OwnQuery, Request, RowUse};
use super::plan::Site;
use super::values::{Checked, Values};

/// `Unnamed` is a closure's type. No one can write it, so the compiler does not advise adding this
/// trait as a bound.
#[diagnostic::on_unimplemented(
    message = "`#[sql_collapser]` needs a `&PgPool`, but this is `{Self}`",
    label = "not a `&PgPool`",
    note = "a connection may be in a transaction, whose rows must not answer other callers: take a `&PgPool`, or remove the attribute",
    note = "for another database, write a batch function and use `#[request_collapser]`"
)]
pub trait CollapsedPool<Unnamed> {
    fn pool(self, _: Unnamed) -> PgPool;
}

/// By way of a second trait, since the compiler would quote an impl for `&PgPool` in users' errors.
#[diagnostic::do_not_recommend]
impl<P: PoolReference, Unnamed> CollapsedPool<Unnamed> for P {
    fn pool(self, _: Unnamed) -> PgPool {
        self.to_pool()
    }
}

pub trait PoolReference {
    fn to_pool(self) -> PgPool;
}

impl PoolReference for &PgPool {
    fn to_pool(self) -> PgPool {
        self.clone()
    }
}

/// One of sqlx's queries, and a record of the values in it, which sqlx does not give back.
#[derive(Debug)]
pub struct Bound<Q> {
    query: Q,
    values: Values,
}

impl<Q> Bound<Q> {
    pub fn new(query: Q) -> Self {
        let values = Values::default();
        Self { query, values }
    }

    /// Records a value that a checked macro has bound.
    pub fn note<T>(mut self, value: Checked<T>) -> Self {
        value.add_to(&mut self.values);
        self
    }

    pub fn bind<T>(mut self, value: Checked<T>, bind: impl FnOnce(Q, T) -> Q) -> Self {
        let value = value.add_to(&mut self.values);
        self.map(|query| bind(query, value))
    }

    pub fn map<R>(self, change: impl FnOnce(Q) -> R) -> Bound<R> {
        let (query, values) = (change(self.query), self.values);
        Bound { query, values }
    }

    pub fn on(self, pool: PgPool, site: &'static Site, engine: Engine) -> Ready<Q> {
        let Self { query, values } = self;
        let request = Request {
            site,
            pool,
            values,
            engine,
        };
        Ready { query, request }
    }
}

#[derive(Debug)]
pub struct Ready<Q> {
    query: Q,
    request: Request,
}

impl<Q> Ready<Q> {
    /// For a query that consumes its rows: `fetch` is sqlx's own method, and gets our executor.
    pub fn consume<F>(self, fetch: impl FnOnce(Q, Request) -> F) -> F {
        fetch(self.query, self.request)
    }
}

/// For the queries that only borrow their rows, so that equal keys can merge.
impl<'q, Q: Decodes + Execute<'q, Postgres>> Ready<Q> {
    pub async fn fetch_all(self) -> sqlx::Result<Vec<Q::Output>> {
        let rows = self
            .request
            .send(OwnQuery::of(self.query), RowUse::Borrowed)
            .await?;
        rows.borrow().iter().map(Q::decode).collect()
    }

    pub async fn fetch_optional(self) -> sqlx::Result<Option<Q::Output>> {
        let rows = self
            .request
            .send(OwnQuery::of(self.query), RowUse::Borrowed)
            .await?;
        rows.borrow().first().map(Q::decode).transpose()
    }

    pub async fn fetch_one(self) -> sqlx::Result<Q::Output> {
        self.fetch_optional().await?.ok_or(sqlx::Error::RowNotFound)
    }
}

pub trait Decodes {
    type Output;

    fn decode(row: &PgRow) -> sqlx::Result<Self::Output>;
}

impl<O: for<'r> FromRow<'r, PgRow>> Decodes for QueryAs<'_, Postgres, O, PgArguments> {
    type Output = O;

    fn decode(row: &PgRow) -> sqlx::Result<O> {
        O::from_row(row)
    }
}

impl<O> Decodes for QueryScalar<'_, Postgres, O, PgArguments>
where
    (O,): for<'r> FromRow<'r, PgRow>,
{
    type Output = O;

    fn decode(row: &PgRow) -> sqlx::Result<O> {
        <(O,)>::from_row(row).map(|(value,)| value)
    }
}

impl<'c> Executor<'c> for Request {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let rows = self.send(OwnQuery::of(query), RowUse::Taken);
        let rows = rows.map_ok(|rows| stream::iter(rows.take()).map(Either::Right).map(Ok));
        rows.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let rows = self.send(OwnQuery::of(query), RowUse::Taken);
        rows.map_ok(|rows| rows.take().into_iter().next()).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.pool.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.pool.describe(sql)
    }
}
