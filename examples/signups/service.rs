//! One write, three ways.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use collapse_examples::accounts::{Account, Accounts, unless_taken};
use collapse_examples::database::wrote_nothing;
use collapse_runtime::write_collapser;
use collapse_sqlx::copy_error;

pub struct Signups {
    pub accounts: Accounts,
    pub statements: AtomicU64,
}

impl Signups {
    /// Before: a statement and a commit for each call.
    pub async fn plain(&self, email: &str) -> sqlx::Result<Account> {
        self.statements.fetch_add(1, Relaxed);
        self.accounts.insert(email).await
    }

    /// After: the same body. An address that is taken fails its batch, which is halved until that
    /// address is alone, and then the body gives its caller the database's own error.
    #[write_collapser(
        batch = "insert_all",
        unique_by = email,
        row_key = |account| account.email,
        on_missing = || sqlx::Error::RowNotFound,
        split_if = wrote_nothing,
        on_error = |error| copy_error(error)
    )]
    pub async fn halving(self: &Arc<Self>, email: &str) -> sqlx::Result<Account> {
        self.plain(email).await
    }

    async fn insert_all(&self, emails: &[String]) -> sqlx::Result<Vec<Account>> {
        self.statements.fetch_add(1, Relaxed);
        self.accounts.insert_all(emails).await
    }

    /// Better where duplicates are common: `ON CONFLICT DO NOTHING` returns no row for them, so their
    /// callers get `None`. Only a row that is bad in some other way still halves the batch.
    #[write_collapser(
        batch = "insert_free",
        unique_by = email,
        row_key = |account| account.email,
        split_if = wrote_nothing,
        on_error = |error| copy_error(error)
    )]
    pub async fn skipping(self: &Arc<Self>, email: &str) -> sqlx::Result<Option<Account>> {
        unless_taken(self.plain(email).await)
    }

    async fn insert_free(&self, emails: &[String]) -> sqlx::Result<Vec<Account>> {
        self.statements.fetch_add(1, Relaxed);
        self.accounts.insert_free(emails).await
    }
}
