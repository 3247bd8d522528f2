//! The recipe for a counter.

use std::sync::Arc;

use collapse_runtime::write_collapser;
use collapse_sqlx::{copy_error, wrote_nothing};
use sqlx::{PgPool, query_as};

pub struct Wallets(pub PgPool);

impl Wallets {
    /// Gives the wallet's id and its new balance, or `None` if there is no such wallet.
    #[write_collapser(
        batch = "add_all",
        unique_by = id,
        row_key = |row| row.0,
        split_if = wrote_nothing,
        on_error = |error| copy_error(error)
    )]
    pub async fn add(self: &Arc<Self>, id: i64, cents: i64) -> sqlx::Result<Option<(i64, i64)>> {
        let update =
            query_as("UPDATE wallets SET cents = cents + $2 WHERE id = $1 RETURNING id, cents");
        update.bind(id).bind(cents).fetch_optional(&self.0).await
    }

    async fn add_all(&self, additions: &[(i64, i64)]) -> sqlx::Result<Vec<(i64, i64)>> {
        let (ids, cents): (Vec<i64>, Vec<i64>) = additions.iter().copied().unzip();
        let update = query_as(
            "WITH t AS (SELECT set_config('lock_timeout', '100ms', true)),
                  locked AS (SELECT id FROM wallets, t WHERE id = ANY($1)
                             ORDER BY id FOR NO KEY UPDATE OF wallets)
             UPDATE wallets w SET cents = w.cents + a.cents
             FROM locked JOIN unnest($1::int8[], $2::int8[]) a(id, cents) USING (id)
             WHERE w.id = locked.id RETURNING w.id, w.cents",
        );
        update.bind(ids).bind(cents).fetch_all(&self.0).await
    }
}
