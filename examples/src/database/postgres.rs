//! What is particular to PostgreSQL.

use std::time::Duration;

use anyhow::{Context, ensure};
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgPoolOptions};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, query, query_scalar, raw_sql};
use tokio::time::timeout;

use super::{ADD_EVENT_IDS, CREATE_TABLES, POOL_SIZE, seed};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub const SELECT_PRODUCTS: &str = "SELECT id, name, price_cents FROM products WHERE id = ANY($1)";

const INSERT_EVENTS: &str = "
    INSERT INTO events (id, product_id, kind)
    SELECT id, product_id, kind FROM json_populate_recordset(NULL::events, $1::json)
    ON CONFLICT (id) DO NOTHING";

const HAS_EVENT_IDS: &str = "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'events'::regclass AND attname = 'id')";

const INSERT_PRODUCTS: &str = "
    INSERT INTO products SELECT * FROM json_populate_recordset(NULL::products, $1::json)
    ON CONFLICT DO NOTHING";

/// No error repeats `url`, which may hold a password.
pub async fn open(url: &str, schema: &str) -> anyhow::Result<PgPool> {
    ensure!(
        url.starts_with("postgres://") || url.starts_with("postgresql://"),
        "the database URL must look like postgres://user:password@host:port/database"
    );
    let options: PgConnectOptions = url.parse().context("the database URL is invalid")?;
    let options = options.options([("search_path", schema)]);
    let address = match options.get_socket() {
        Some(socket) => socket.display().to_string(),
        None => format!("{}:{}", options.get_host(), options.get_port()),
    };
    let pool = connect(options, schema).await;
    pool.with_context(|| format!("cannot use PostgreSQL at {address}"))
}

async fn connect(options: PgConnectOptions, schema: &str) -> anyhow::Result<PgPool> {
    // A pool would retry a refused connection for 30 s, and then not say why.
    let first = timeout(CONNECT_TIMEOUT, PgConnection::connect_with(&options)).await;
    let mut first = first.with_context(|| format!("no answer in {CONNECT_TIMEOUT:?}"))??;
    let pool = PgPoolOptions::new()
        .min_connections(POOL_SIZE)
        .max_connections(POOL_SIZE)
        .connect_with(options)
        .await?;
    create_catalogue(&mut first, schema).await?;
    first.close().await?;
    Ok(pool)
}

async fn create_catalogue(connection: &mut PgConnection, schema: &str) -> sqlx::Result<()> {
    let mut tx = connection.begin().await?;
    // Replicas that start together take turns: `IF NOT EXISTS` alone would race.
    let lock = query("SELECT pg_advisory_xact_lock(hashtext($1))");
    lock.bind(schema).execute(&mut *tx).await?;
    // A name cannot be a parameter, so the server quotes it.
    let create = query_scalar("SELECT format('CREATE SCHEMA IF NOT EXISTS %I', $1)");
    let create: String = create.bind(schema).fetch_one(&mut *tx).await?;
    raw_sql(AssertSqlSafe(create)).execute(&mut *tx).await?;
    raw_sql(CREATE_TABLES).execute(&mut *tx).await?;
    // Asked first, since even an `ALTER` that does nothing would lock out the other replicas.
    if !query_scalar::<_, bool>(HAS_EVENT_IDS)
        .fetch_one(&mut *tx)
        .await?
    {
        raw_sql(ADD_EVENT_IDS).execute(&mut *tx).await?;
    }
    query(INSERT_PRODUCTS)
        .bind(seed()?)
        .execute(&mut *tx)
        .await?;
    raw_sql("ANALYZE products").execute(&mut *tx).await?;
    tx.commit().await
}

pub async fn insert_events(pool: &PgPool, rows: String) -> sqlx::Result<()> {
    const READ_ONLY: &str = "25006";
    let mut connection = pool.acquire().await?;
    let inserted = query(INSERT_EVENTS)
        .bind(rows)
        .execute(&mut *connection)
        .await;
    if inserted.as_ref().err().and_then(sqlstate) == Some(READ_ONLY) {
        // After a failover this connection may stay read-only for good. A new one finds the primary.
        connection.close_on_drop();
    }
    inserted.map(drop)
}

/// A serialization failure, a deadlock, a missing privilege or a lock time-out.
pub fn may_pass(error: &sqlx::Error) -> bool {
    matches!(sqlstate(error), Some("40001" | "40P01" | "42501" | "55P03"))
}

fn sqlstate(error: &sqlx::Error) -> Option<&str> {
    let error: &PgDatabaseError = error.as_database_error()?.try_downcast_ref()?;
    Some(error.code())
}

pub async fn drop_schema(pool: &PgPool) -> sqlx::Result<()> {
    let drop = query_scalar("SELECT format('DROP SCHEMA %I CASCADE', current_schema())");
    let drop: String = drop.fetch_one(pool).await?;
    raw_sql(AssertSqlSafe(drop)).execute(pool).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn errors_name_the_address_and_never_the_password() {
        // Bound but not listening, so it refuses connections.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap().to_string();

        for (url, expected) in [
            (format!("postgres://me:secret@{address}/shop"), &*address),
            (
                format!("postgres://me:secret@{address}x/shop"),
                "invalid port",
            ),
            (format!("mysql://me:secret@{address}/shop"), "postgres://"),
        ] {
            let error = format!("{:#}", open(&url, "shop").await.unwrap_err());
            assert!(
                error.contains(expected) && !error.contains("secret"),
                "{error}"
            );
        }
    }
}
