//! Row-level security, from a task-local that the pool's hooks read. It is a crate apart from the other
//! tests on PostgreSQL, whose attributes would all have to account for the task-local.

#[path = "../../tests/databases/tests/cluster/mod.rs"]
mod cluster;

use collapse_runtime::testing;
use collapse_sqlx::sql_collapser;
use futures_util::future::try_join_all;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgConnection, PgPool, query, query_scalar, raw_sql};

tokio::task_local!(static TENANT: i64);

const SCHEMA: &str = "
    CREATE ROLE tenant;
    CREATE TABLE notes AS SELECT t AS tenant, i AS id, format('note %s of %s', i, t) AS body
        FROM generate_series(1, 20) t, generate_series(1, 3) i;
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant')::int8);
    GRANT SELECT ON notes TO tenant";

async fn become_tenant(connection: &mut PgConnection) -> sqlx::Result<()> {
    let set = query(
        "SELECT set_config('role', 'tenant', false), set_config('app.tenant', $1::text, false)",
    );
    set.bind(TENANT.get()).execute(connection).await.map(drop)
}

#[sql_collapser(task_locals(same(TENANT)), max_wait_ms = 60_000)]
async fn same(pool: &PgPool, id: i64) -> sqlx::Result<Vec<String>> {
    query_scalar("SELECT body FROM notes WHERE id = $1")
        .bind(id)
        .fetch_all(pool)
        .await
}

#[sql_collapser(partition_by = TENANT.get(), when = TENANT.get() > 0, max_wait_ms = 60_000)]
async fn partitioned(pool: &PgPool, id: i64) -> sqlx::Result<Vec<String>> {
    query_scalar("SELECT body FROM notes WHERE id = $1")
        .bind(id)
        .fetch_all(pool)
        .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_tenant_on_one_pool_sees_only_its_own_rows() {
    let cluster = cluster::Cluster::start();
    let owner = PgPool::connect(&cluster.url).await.unwrap();
    raw_sql(SCHEMA).execute(&owner).await.unwrap();
    let pool = &PgPoolOptions::new()
        .max_connections(3)
        .after_connect(|connection, _| Box::pin(become_tenant(connection)))
        .before_acquire(|connection, _| {
            Box::pin(async { become_tenant(connection).await.map(|()| true) })
        })
        .connect_lazy(&cluster.url)
        .unwrap();

    let calls = Vec::from_iter((1..=3).flat_map(|id| (1..=20).map(move |tenant| (tenant, id))));
    let expected = Vec::from_iter(
        calls
            .iter()
            .map(|(tenant, id)| [format!("note {id} of {tenant}")]),
    );
    let watch = testing::strict();
    let notes = calls
        .iter()
        .map(|&(tenant, id)| TENANT.scope(tenant, same(pool, id)));
    assert_eq!(try_join_all(notes).await.unwrap(), expected);
    let notes = calls
        .iter()
        .map(|&(tenant, id)| TENANT.scope(tenant, partitioned(pool, id)));
    assert_eq!(try_join_all(notes).await.unwrap(), expected);

    assert_eq!(watch.batch_sizes("same"), [3; 20]);
    assert_eq!(watch.batch_sizes("partitioned"), [3; 20]);
    assert_eq!(watch.bodies(), 0);
}
