//! The statements that answer many keys. Each runs the user's for every key, in a `LATERAL` subquery.
//!
//! A column with the key's position would be the plain way to tell whose row is whose. But sqlx cannot
//! take a column out of a row, and the user's `FromRow` would see it. So the rows come in the order of
//! the keys, and a *blank*, a row that is NULL in every column, is the only punctuation.
//!
//! The user's statement may give blanks too. Every layout therefore has a count that comes out right
//! only if the rows can be read in just one way. If it is wrong, the next layout is tried.

use std::mem;
use std::sync::Arc;

use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use smallvec::SmallVec;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};

use super::rows::{Rows, is_all_null};
use super::statement::Statement;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    /// One row for each key, and a blank for a key that has none. It fits a look-up, and costs least.
    AtMostOne,
    /// One row for each key, which may be a blank of its own. It fits an aggregate.
    ExactlyOne,
    /// Each key's rows, and then a blank.
    Lists,
}

/// How the user's statement reads the values of the key that it runs for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    /// As columns of `unnest`.
    Unnested,
    /// By subscript. That is slower for values of varying length, but unlike `unnest` it keeps a
    /// composite value whole, and gives no name to a column such as `SELECT $1::text`.
    Subscripted,
}

impl Layout {
    /// In the order in which they are tried.
    pub(super) fn all_for(statement: &Statement) -> &'static [Self] {
        match statement.shows_columns {
            true => &[Self::AtMostOne, Self::ExactlyOne, Self::Lists],
            false => &[Self::AtMostOne, Self::Lists],
        }
    }

    /// The statement for a batch, whose parameters are `arrays` arrays with an element for each key.
    pub(super) fn text(self, statement: &Statement, arrays: usize, access: Access) -> SqlStr {
        let prefix = statement.unused_prefix();
        let [key, n, own, row, i, extra, is_data] =
            ["key", "n", "own", "row", "i", "extra", "is_data"].map(|it| format!("{prefix}{it}"));

        // A subquery hides an array's length from the planner. So one plan serves every batch, and a
        // large one does not look costly enough for JIT compilation.
        let (keys, mut query) = match access {
            Access::Unnested => {
                let list = |item: &dyn Fn(usize) -> String| {
                    Vec::from_iter((1..=arrays).map(item)).join(", ")
                };
                let arrays = list(&|number| format!("(SELECT ${number})"));
                let columns = list(&|number| format!("{prefix}{number}"));
                (
                    format!("unnest({arrays}) WITH ORDINALITY {key}({columns}, {n})"),
                    statement.with_values(|number| format!("({key}.{prefix}{number})")),
                )
            }
            Access::Subscripted => {
                let filler = "(SELECT array_fill(true, ARRAY[cardinality($1)]))";
                (
                    format!("unnest({filler}) WITH ORDINALITY {key}({prefix}0, {n})"),
                    statement.with_values(|number| format!("(${number}[{key}.{n}])")),
                )
            }
        };
        if !statement.shows_columns {
            // With this column, the user's rows are never blank.
            query = format!("SELECT *, true FROM ({query}) {own}");
        }

        // `OFFSET 0` keeps the planner from merging the user's statement with ours.
        let one_each = format!(
            "SELECT {row}.* FROM {keys} \
             LEFT JOIN LATERAL (SELECT * FROM ({query}) {own} OFFSET 0) {row} ON true"
        );
        // Gives a key two rows, and so spoils the count.
        let doubled_if = |condition: String| {
            format!(
                "{one_each} LEFT JOIN (VALUES (1), (2)) {extra} ON {condition} ORDER BY {key}.{n}"
            )
        };
        // `num_nulls` tells a missing row from a blank one, as `IS NULL` does not.
        let text = match self {
            Self::AtMostOne if !statement.shows_columns => format!("{one_each} ORDER BY {key}.{n}"),
            Self::AtMostOne => doubled_if(format!("ROW({row}.*) IS NULL AND num_nulls({row}) = 0")),
            Self::ExactlyOne => doubled_if(format!("num_nulls({row}) = 1")),
            Self::Lists => format!(
                "SELECT ({row}.{own}).* FROM {keys} \
                 CROSS JOIN (VALUES (true), (false)) {extra}({is_data}) \
                 LEFT JOIN LATERAL (\
                     SELECT {own}, row_number() OVER () AS {i} FROM ({query}) {own} WHERE {is_data}\
                 ) {row} ON true \
                 WHERE {row}.{i} IS NOT NULL OR NOT {is_data} \
                 ORDER BY {key}.{n}, {row}.{i} NULLS LAST"
            ),
        };
        // It is made of the user's literal and ours. Values are only ever bound.
        AssertSqlSafe(Arc::<str>::from(text)).into_sql_str()
    }

    /// Deals a batch's rows out to its `keys` keys. `None` if they do not fit this layout.
    pub(super) async fn deal(
        self,
        statement: &Statement,
        mut rows: BoxStream<'_, sqlx::Result<PgRow>>,
        keys: usize,
    ) -> sqlx::Result<Option<Vec<Rows>>> {
        let (mut dealt, mut list) = (Vec::with_capacity(keys), SmallVec::new());
        while let Some(row) = rows.try_next().await? {
            if dealt.len() == keys {
                return Ok(None);
            }
            let is_punctuation = self != Self::ExactlyOne && is_all_null(&row);
            if !is_punctuation && (list.is_empty() || !statement.takes_first_row) {
                list.push(row);
            }
            if is_punctuation || self != Self::Lists {
                dealt.push(Rows::new(mem::take(&mut list)));
            }
        }
        Ok((dealt.len() == keys).then_some(dealt))
    }
}
