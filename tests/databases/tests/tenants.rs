//! Row-level security, with the tenant in a task-local that only the pool's hooks read. The test
//! starts a PostgreSQL cluster:
//!
//!     cargo test --workspace --test tenants -- --include-ignored

mod cluster;

use std::sync::Arc;

use collapse_runtime::{request_collapser, testing, write_collapser};
use futures_util::future::join_all;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgConnection, PgPool, query, query_as, query_scalar, raw_sql};

use crate::cluster::Cluster;

tokio::task_local!(static TENANT: String);

const SCHEMA: &str = "
    CREATE TABLE notes (tenant text DEFAULT current_setting('app.tenant'), id int, text text);
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'));
    CREATE ROLE app; GRANT ALL ON notes TO app";

async fn become_tenant(connection: &mut PgConnection) -> sqlx::Result<()> {
    let tenant = TENANT.try_get().unwrap_or("public".to_owned());
    let set = query("SELECT set_config('role', 'app', false), set_config('app.tenant', $1, false)");
    set.bind(tenant).execute(connection).await.map(drop)
}

#[derive(Clone)]
struct Notes(PgPool);

impl Notes {
    #[write_collapser(
        batch = "add_all",
        independent,
        split_if = |_| false,
        scope = global,
        max_wait_ms = 90_000,
        task_locals(same(TENANT))
    )]
    async fn add(&self, id: i32, text: String) -> Result<(), Arc<sqlx::Error>> {
        self.add_all(&[(id, text)]).await
    }

    async fn add_all(&self, notes: &[(i32, String)]) -> Result<(), Arc<sqlx::Error>> {
        let (ids, texts): (Vec<_>, Vec<_>) = notes.iter().cloned().unzip();
        let insert =
            query("INSERT INTO notes (id, text) SELECT * FROM unnest($1::int[], $2::text[])");
        insert.bind(ids).bind(texts).execute(&self.0).await?;
        Ok(())
    }

    #[request_collapser(batch = "texts", scope = global, max_wait_ms = 90_000, task_locals(same(TENANT)))]
    async fn text(&self, id: i32) -> sqlx::Result<Option<String>> {
        self.plain_text(id).await
    }

    #[request_collapser(batch = "texts", scope = global, max_wait_ms = 90_000, spawn, task_locals(same(TENANT)))]
    async fn spawned_text(&self, id: i32) -> sqlx::Result<Option<String>> {
        self.plain_text(id).await
    }

    async fn plain_text(&self, id: i32) -> sqlx::Result<Option<String>> {
        let select = query_scalar("SELECT text FROM notes WHERE id = $1");
        select.bind(id).fetch_optional(&self.0).await
    }

    async fn texts(&self, ids: &[i32]) -> sqlx::Result<Vec<(i32, String)>> {
        let select = query_as("SELECT id, text FROM notes WHERE id = ANY($1)");
        select.bind(ids).fetch_all(&self.0).await
    }
}

/// Makes a call for each of 8 ids of each tenant at once. Those of "public" have no task-local set.
async fn as_each_tenant(call: impl AsyncFn(&str, i32)) {
    let tenants = ["a", "b", "c", "d", "e", "public"];
    let calls = (0..8).flat_map(|id| tenants.map(|tenant| (tenant, id)));
    join_all(calls.map(async |(tenant, id)| match tenant {
        "public" => call(tenant, id).await,
        _ => TENANT.scope(tenant.to_owned(), call(tenant, id)).await,
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_tenant_writes_and_reads_its_own_rows() {
    let cluster = Cluster::start();
    let owner = PgPool::connect(&cluster.url).await.unwrap();
    raw_sql(SCHEMA).execute(&owner).await.unwrap();
    // Fewer connections than tenants, so that both hooks run.
    let pool = PgPoolOptions::new()
        .max_connections(3)
        .after_connect(|connection, _| Box::pin(become_tenant(connection)))
        .before_acquire(|connection, _| {
            Box::pin(async { become_tenant(connection).await.map(|()| true) })
        });
    let notes = Notes(pool.connect_lazy(&cluster.url).unwrap());
    let watch = testing::strict();

    as_each_tenant(async |tenant, id| notes.add(id, format!("{tenant} {id}")).await.unwrap()).await;
    let own = query_scalar("SELECT count(*) FROM notes WHERE text = tenant || ' ' || id");
    assert_eq!(own.fetch_one(&owner).await.ok(), Some(48_i64));

    as_each_tenant(async |tenant, id| {
        let own = Some(format!("{tenant} {id}"));
        let found = tokio::try_join!(notes.plain_text(id), notes.text(id), notes.spawned_text(id));
        assert_eq!(found.unwrap(), (own.clone(), own.clone(), own));
    })
    .await;

    for function in ["add", "text", "spawned_text"] {
        let sizes = watch.batch_sizes(function);
        assert_eq!(sizes.iter().sum::<usize>(), 48, "{function}");
        assert!(sizes.len() < 24, "{function} sent {sizes:?}");
    }
    assert_eq!(watch.bodies(), 0);
}
