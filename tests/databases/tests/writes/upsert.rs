//! The recipe for an upsert.

use std::sync::Arc;

use collapse_runtime::write_collapser;
use collapse_sqlx::{copy_error, wrote_nothing};
use sqlx::{PgPool, query};

pub struct Devices(pub PgPool);

impl Devices {
    #[write_collapser(
        batch = "report_all",
        unique_by = id,
        split_if = wrote_nothing,
        on_error = |error| copy_error(error)
    )]
    pub async fn report(self: &Arc<Self>, id: i64, status: &str) -> sqlx::Result<()> {
        let upsert = query(
            "INSERT INTO devices (id, status) VALUES ($1, $2)
             ON CONFLICT (id) DO UPDATE SET status = excluded.status",
        );
        upsert.bind(id).bind(status).execute(&self.0).await?;
        Ok(())
    }

    async fn report_all(&self, reports: &[(i64, String)]) -> sqlx::Result<()> {
        let (ids, statuses): (Vec<i64>, Vec<String>) = reports.iter().cloned().unzip();
        let upsert = query(
            "WITH t AS (SELECT set_config('lock_timeout', '100ms', true))
             INSERT INTO devices (id, status) SELECT unnest($1::int8[]), unnest($2::text[]) FROM t
             ON CONFLICT (id) DO UPDATE SET status = excluded.status",
        );
        upsert.bind(ids).bind(statuses).execute(&self.0).await?;
        Ok(())
    }
}
