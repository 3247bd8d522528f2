//! The checked macros, and `query`. All consume their rows.
//!
//! To rewrite `.sqlx`, build this with `SQLX_OFFLINE=false`, `SQLX_OFFLINE_DIR`, and a `DATABASE_URL` that has `schema.sql`.

use collapse_runtime::testing;
use collapse_sqlx::sql_collapser;
use futures_util::future::join_all;
use sqlx::postgres::PgRow;
use sqlx::{PgPool, Row};

use crate::support::Database;

#[derive(Debug, PartialEq, sqlx::Type)]
#[sqlx(type_name = "mood", rename_all = "lowercase")]
enum Mood {
    Sad,
    Fine,
    Glad,
}

#[derive(Debug, PartialEq)]
struct User {
    id: i64,
    mood: Mood,
}

macro_rules! queries {
    ($module:ident $(, #[$attribute:meta])?) => {
        mod $module {
            use super::*;

            $(#[$attribute])?
            pub async fn name(pool: &PgPool, id: i64) -> sqlx::Result<(String, Option<String>)> {
                let user = sqlx::query!("SELECT name, nickname FROM users WHERE id = $1", id).fetch_one(pool).await?;
                Ok((user.name, user.nickname))
            }

            $(#[$attribute])?
            pub async fn users(pool: &PgPool, id: i64) -> sqlx::Result<Vec<User>> {
                let (mood, most) = (if id % 2 == 0 { Mood::Sad } else { Mood::Glad }, id as u8);
                sqlx::query_as!(
                    User,
                    r#"SELECT id, mood AS "mood: Mood" FROM users "# + "WHERE mood = $1 ORDER BY id DESC LIMIT $2",
                    mood as _,
                    most as i64,
                )
                .fetch_all(pool)
                .await
            }

            $(#[$attribute])?
            pub async fn nickname(pool: &PgPool, id: i64) -> sqlx::Result<Option<Option<String>>> {
                sqlx::query_scalar!("SELECT nickname FROM users WHERE name = $1", format!("user {id}"))
                    .fetch_optional(pool)
                    .await
            }

            $(#[$attribute])?
            pub async fn mapped(pool: &PgPool, id: i64) -> sqlx::Result<Vec<(i64, usize)>> {
                sqlx::query("SELECT id FROM posts WHERE author = $1 ORDER BY id")
                    .bind(id)
                    .map(|row: PgRow| (row.get("id"), row.len()))
                    .fetch_all(pool)
                    .await
            }
        }
    };
}

queries!(plain);
queries!(collapsed, #[sql_collapser(max_wait_ms = 60_000)]);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_caller_gets_rows_of_its_own() {
    let database = Database::start().await;
    let pool = &database.pool;
    let watch = testing::strict();
    let ids = [1, 3, 1, 99, 2, 3, 0];
    macro_rules! compare {
        ($($name:ident),+) => {$(
            let task = tokio::spawn({
                let pool = pool.clone();
                async move { join_all(ids.map(|id| collapsed::$name(&pool, id))).await }
            });
            let expected = join_all(ids.map(|id| plain::$name(pool, id))).await;
            assert_eq!(format!("{:?}", task.await.unwrap()), format!("{expected:?}"));
            assert_eq!(watch.batch_sizes(stringify!($name)), [ids.len()]);
        )+};
    }
    compare!(name, users, nickname, mapped);
    assert_eq!(watch.bodies(), 0);
}
