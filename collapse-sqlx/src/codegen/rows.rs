//! One key's rows.

use std::mem;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use smallvec::SmallVec;
use sqlx::postgres::PgRow;
use sqlx::{Row, ValueRef};

pub type Answer = sqlx::Result<Rows>;

type RowList = SmallVec<[PgRow; 1]>;

/// A `PgRow` cannot be cloned. So either the callers of a key all borrow its rows, or the key has one
/// caller, who takes them. Nobody ever waits for the lock.
#[derive(Clone, Debug)]
pub struct Rows(Arc<RwLock<RowList>>);

impl Rows {
    pub(super) fn new(rows: RowList) -> Self {
        Self(Arc::new(RwLock::new(rows)))
    }

    pub(super) fn borrow(&self) -> RwLockReadGuard<'_, RowList> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take(self) -> RowList {
        mem::take(&mut self.0.write().unwrap_or_else(PoisonError::into_inner))
    }
}

/// For `verify`. It skips the column that a batch may add where nobody can see it.
impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.borrow(), other.borrow());
        let are_equal = |(a, b)| values(a).zip(values(b)).all(|(a, b)| a == b);
        ours.len() == theirs.len() && ours.iter().zip(theirs.iter()).all(are_equal)
    }
}

pub(super) fn is_all_null(row: &PgRow) -> bool {
    values(row).all(|value| value.is_none())
}

/// Each column's bytes, or `None` for NULL.
fn values(row: &PgRow) -> impl Iterator<Item = Option<&[u8]>> {
    let values = (0..row.len()).map(|index| row.try_get_raw(index).ok());
    values.map(|value| value.filter(|value| !value.is_null())?.as_bytes().ok())
}
