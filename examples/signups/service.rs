//! One write, three ways.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use collapse_examples::accounts::{Accounts, unless_taken};
use collapse_examples::database::is_bad_row;
use collapse_runtime::write_collapser;

pub struct Signups {
    pub accounts: Accounts,
    pub statements: AtomicU64,
}

impl Signups {
    /// Before: a statement and a commit for each call.
    pub async fn plain(&self, email: &str) -> sqlx::Result<i64> {
        self.statements.fetch_add(1, Relaxed);
        self.accounts.insert(email).await
    }

    /// After: the same body. A duplicate fails its batch, which is halved until that address is
    /// alone, and then the body gives its caller the database's own error. Halves go one at a
    /// time, so other batches may run meanwhile, on half of the pool.
    #[write_collapser(
        batch = "insert_all",
        split_if = is_bad_row,
        on_error = |error| copy_of(error),
        max_concurrent_batches = 4
    )]
    pub async fn halving(self: &Arc<Self>, email: &str) -> sqlx::Result<i64> {
        self.plain(email).await
    }

    async fn insert_all(&self, emails: &[String]) -> sqlx::Result<Vec<i64>> {
        self.statements.fetch_add(1, Relaxed);
        self.accounts.insert_all(emails).await
    }

    /// Better where duplicates are common: `ON CONFLICT DO NOTHING` skips them, and their callers
    /// get `None`. Only a row that is bad in some other way still halves the batch.
    #[write_collapser(batch = "insert_free", split_if = is_bad_row, on_error = |error| copy_of(error))]
    pub async fn skipping(self: &Arc<Self>, email: &str) -> sqlx::Result<Option<i64>> {
        unless_taken(self.plain(email).await)
    }

    async fn insert_free(&self, emails: &[String]) -> sqlx::Result<Vec<Option<i64>>> {
        self.statements.fetch_add(1, Relaxed);
        self.accounts.insert_free(emails).await
    }
}

/// `sqlx::Error` is not `Clone`, and each caller of a failed batch needs one.
fn copy_of(error: &sqlx::Error) -> sqlx::Error {
    io::Error::other(error.to_string()).into()
}
