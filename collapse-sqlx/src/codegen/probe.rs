//! Asks the server whether a batch would give what each key's own query does, and do no harm.
//! Nothing here runs the user's statement.

use std::collections::HashSet;
use std::{fmt, slice};

use sqlx::postgres::{PgArguments, PgStatement, PgTypeInfo, PgTypeKind};
use sqlx::{AssertSqlSafe, Column, Either, Executor, PgConnection, SqlStr, Statement as _};

use super::layout::{Access, Layout};
use super::statement::Statement;
use super::values::{Key, ValueType, arrays};

/// How many elements the planner expects in an array that it cannot see.
const EXPECTED_KEYS: f64 = 10.0;
/// A batch may do without an index if a key then costs at most this many times its own query.
const MOST_COST_RATIO: f64 = 10.0;
/// It may cost this much more, in the planner's units: about a scan of a few thousand rows.
const NEGLIGIBLE_COST: f64 = 100.0;

/// Why a statement is not batched.
#[derive(Debug)]
pub(super) enum Refusal {
    Rejected(String),
    Volatile,
    ArrayType(usize),
    NoColumns,
    LostIndex(String),
    BlankRows,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(message) => write!(f, "the server rejects its batch: {message}"),
            Self::Volatile => f.write_str(
                "it calls a volatile function or locks rows, perhaps in a view or a policy; \
                 declare a function that only reads `STABLE`",
            ),
            Self::ArrayType(number) => write!(
                f,
                "the `PgHasArrayType` of ${number} names an array of another type than the value's"
            ),
            Self::NoColumns => f.write_str("it has no columns"),
            Self::LostIndex(index) => write!(
                f,
                "it can use the index {index} only if the planner sees the values, \
                 as with `LIKE $1` or `$1 IS NULL OR ..`"
            ),
            Self::BlankRows => f.write_str(
                "some of its rows are NULL in every column; select a column that is never NULL too",
            ),
        }
    }
}

pub(super) type Finding = Result<Access, Refusal>;

/// An error says nothing of the statement: the connection or this key's values may be at fault.
pub(super) async fn probe(
    connection: &mut PgConnection,
    statement: &Statement,
    types: &[ValueType],
    key: &Key,
) -> sqlx::Result<Finding> {
    match examine(connection, statement, types, key).await {
        Err(sqlx::Error::Database(error)) if error.code().is_some_and(|it| is_rejection(&it)) => {
            Ok(Err(Refusal::Rejected(error.message().to_owned())))
        }
        outcome => outcome,
    }
}

/// `syntax_error_or_access_rule_violation` or `feature_not_supported`.
fn is_rejection(sqlstate: &str) -> bool {
    sqlstate.starts_with("42") || sqlstate.starts_with("0A")
}

async fn examine(
    connection: &mut PgConnection,
    statement: &Statement,
    types: &[ValueType],
    key: &Key,
) -> sqlx::Result<Finding> {
    // sqlx keeps what it prepares under its text, so the types must be the very ones that calls send.
    let bound = if statement.placeholders.is_empty() {
        &[]
    } else {
        types
    };
    let own_types = Vec::from_iter(bound.iter().map(|ty| ty.element.clone()));
    let own_text = SqlStr::from_static(statement.text);
    let own = connection.prepare_with(own_text, &own_types).await?;
    if own.columns().is_empty() {
        return Ok(Err(Refusal::NoColumns));
    }

    let array_types = Vec::from_iter(types.iter().map(|ty| (ty.array)()));
    let text = |access| Layout::AtMostOne.text(statement, types.len(), access);
    let mut access = match parameters(&own).iter().any(is_composite) {
        true => Access::Subscripted,
        false => Access::Unnested,
    };
    let batch = connection.prepare_with(text(access), &array_types).await?;
    let mut pairs = parameters(&own).iter().zip(parameters(&batch));
    if let Some(index) = pairs.position(|(own, batch)| !is_array_of(batch, own)) {
        return Ok(Err(Refusal::ArrayType(index + 1)));
    }
    if statement.shows_columns && !names(&own).eq(names(&batch)) {
        access = Access::Subscripted;
    }

    // PostgreSQL inlines a CTE unless it locks rows or calls a function that `pg_proc` calls volatile.
    // So the planner does the look-up, and sees overloads, operators, casts, views and policies.
    let name = statement.unused_prefix() + "probe";
    let query = format!("WITH {name} AS ({}) TABLE {name}", text(access).as_str());
    let batch = explain(connection, &query, arrays(slice::from_ref(key), types)?).await?;
    if batch.fields("CTE Name").any(|cte| cte == name) {
        return Ok(Err(Refusal::Volatile));
    }

    let own = explain(connection, statement.text, key.arguments(bound)?).await?;
    let is_costly = batch.cost() / EXPECTED_KEYS > own.cost() * MOST_COST_RATIO + NEGLIGIBLE_COST;
    let (own, batch) = (own.searched_indexes(), batch.searched_indexes());
    Ok(match own.difference(&batch).next() {
        Some(index) if is_costly => Err(Refusal::LostIndex((*index).to_owned())),
        _ => Ok(access),
    })
}

fn parameters(statement: &PgStatement) -> &[PgTypeInfo] {
    statement
        .parameters()
        .and_then(Either::left)
        .unwrap_or_default()
}

fn names(statement: &PgStatement) -> impl Iterator<Item = &str> {
    statement.columns().iter().map(Column::name)
}

fn is_composite(ty: &PgTypeInfo) -> bool {
    match ty.kind() {
        PgTypeKind::Domain(base) => is_composite(base),
        kind => matches!(kind, PgTypeKind::Composite(_)),
    }
}

fn is_array_of(array: &PgTypeInfo, element: &PgTypeInfo) -> bool {
    matches!(array.kind(), PgTypeKind::Array(of) if of.oid() == element.oid())
}

async fn explain(
    connection: &mut PgConnection,
    query: &str,
    arguments: PgArguments,
) -> sqlx::Result<Explanation> {
    let text = AssertSqlSafe(format!("EXPLAIN (FORMAT YAML) {query}"));
    let query = sqlx::query_scalar_with(text, arguments).persistent(false);
    query.fetch_one(connection).await.map(Explanation)
}

/// What `EXPLAIN` prints: a `Name: value` on each line, and each node before its children.
struct Explanation(String);

impl Explanation {
    fn all_fields(&self) -> impl Iterator<Item = (&str, &str)> {
        let fields = self.0.lines().filter_map(|line| line.split_once(": "));
        fields.map(|(name, value)| (name.trim_start(), value.trim_matches('"')))
    }

    fn fields(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.all_fields()
            .filter_map(move |(name, value)| (name == wanted).then_some(value))
    }

    fn cost(&self) -> f64 {
        let cost = self.fields("Total Cost").next();
        cost.and_then(|cost| cost.parse().ok()).unwrap_or_default()
    }

    /// Those that are searched by a condition, and not read from end to end.
    fn searched_indexes(&self) -> HashSet<&str> {
        let (mut searched, mut index) = (HashSet::new(), None);
        for field in self.all_fields() {
            match field {
                ("Index Name", name) => index = Some(name),
                ("Index Cond", _) => searched.extend(index),
                _ => {}
            }
        }
        searched
    }
}
