//! The values of `unique_by`, and how `row_key` matches returned rows to them.

use std::borrow::Borrow;
use std::hash::Hash;

use super::batch::Outcome;
use crate::codegen::decoy::{Decoy, Unmet};
use crate::codegen::shape::{Carries, Shape};

#[diagnostic::on_unimplemented(
    message = "`unique_by` cannot tell rows apart by `{Self}`",
    label = "this must be `Ord + Hash + Clone + Send + Sync + 'static`",
    note = "name the row's key, as in `unique_by = user.id`, or derive those traits for its type"
)]
pub trait UniqueValue {
    /// A tuple of one: the value, owned.
    type Checked;

    fn stored(&self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<U> UniqueValue for U
where
    U: ToOwned<Owned: Ord + Hash + Send + Sync + 'static> + ?Sized,
{
    type Checked = (U::Owned,);

    fn stored(&self) -> Self::Checked {
        (self.to_owned(),)
    }
}

#[diagnostic::do_not_recommend]
impl<U: ?Sized> UniqueValue for U
where
    Decoy<U>: Unmet,
{
    type Checked = ();

    fn stored(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "this gives a `{Self}`, but `unique_by` gives a `{U}`",
    label = "this must be the `unique_by` value of the item that the row is for"
)]
pub trait ValueOfRow<U> {
    /// The position of the row's item, if it has one. `values` are sorted.
    fn position(values: &[U], value: &Self) -> Option<usize>;
}

#[diagnostic::do_not_recommend]
impl<U: Borrow<Q>, Q: Ord + ?Sized> ValueOfRow<U> for Q {
    fn position(values: &[U], value: &Q) -> Option<usize> {
        values.binary_search_by(|it| it.borrow().cmp(value)).ok()
    }
}

#[diagnostic::on_unimplemented(
    message = "`row_key` needs rows, but the batch function gives `{Self}`",
    label = "this must give a `Vec` of rows",
    note = "if the batch function gives nothing, remove `row_key`"
)]
pub trait RowsOfBatch {
    /// A tuple of one: the rows.
    type Checked;

    fn check(rows: Self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<Row> RowsOfBatch for Vec<Row> {
    type Checked = (Self,);

    fn check(rows: Self) -> (Self,) {
        (rows,)
    }
}

#[diagnostic::on_unimplemented(
    message = "the batch gives rows of type `{Self}`, but this function returns `{R}`",
    label = "each row goes to its caller whole",
    note = "return the row from this function, bare or in an `Option` or a `Result`"
)]
pub trait RowOfWrite<R>: Sized {
    fn add_to(results: &mut MatchedRows<R>, position: Option<usize>, row: Self);
}

#[diagnostic::do_not_recommend]
impl<R: Carries<Row>, Row> RowOfWrite<R> for Row {
    fn add_to(results: &mut MatchedRows<R>, position: Option<usize>, row: Row) {
        let Some(position) = position else {
            results.problem = Some("returned a row whose `row_key` is no item's `unique_by` value");
            return;
        };
        let earlier = results.rows[position].replace(R::from_found(Some(row)));
        if earlier.is_some() {
            results.problem = Some("returned two rows for one item");
        }
    }
}

/// Each item's result so far.
pub struct MatchedRows<R> {
    rows: Vec<Option<R>>,
    problem: Option<&'static str>,
}

impl<R> MatchedRows<R> {
    pub fn new<U>(_: Shape<R, R>, values: &[U]) -> Self {
        let rows = values.iter().map(|_| None).collect();
        let problem = None;
        Self { rows, problem }
    }

    /// The shape says whether an item with no row can get `None`.
    pub fn finish<V, E>(mut self, _: Shape<R, V>, has_on_missing: bool) -> Outcome<R, E>
    where
        R: Carries<V>,
    {
        for row in self.rows.iter_mut().filter(|row| row.is_none()) {
            if R::IS_OPTIONAL {
                *row = Some(R::from_found(None));
            } else if !has_on_missing {
                self.problem.get_or_insert(
                    "returned no row for an item; return an `Option` or write `on_missing`",
                );
            }
        }
        match self.problem {
            Some(problem) => Outcome::WrongRows(problem),
            None => Outcome::Matched(self.rows),
        }
    }
}
