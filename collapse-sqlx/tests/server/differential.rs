//! Runs each statement with and without the attribute, and compares all that a caller can see.

use collapse_runtime::testing;
use collapse_sqlx::sql_collapser;
use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::postgres::types::PgInterval;
use sqlx::types::Uuid;
use sqlx::types::time::OffsetDateTime;
use sqlx::{PgPool, query_as, query_scalar};

use crate::support::{Database, Seen};

#[derive(Clone, Copy, Debug, sqlx::Type)]
#[sqlx(type_name = "mood", rename_all = "lowercase")]
enum Mood {
    Sad,
    Fine,
    Glad,
}

#[derive(Clone, Copy, Debug, sqlx::Type)]
#[sqlx(type_name = "age")]
struct Age(i32);

#[derive(Clone, Debug, sqlx::Type)]
#[sqlx(type_name = "citext")]
struct Mail(String);

#[derive(Clone, Copy, Debug, sqlx::Type)]
#[sqlx(type_name = "pair")]
struct Pair {
    a: i64,
    b: i64,
}

/// The values for one call. Some are absent from the tables, and many repeat within a batch.
#[derive(Debug)]
struct Values {
    id: i64,
    small: i64,
    nickname: Option<String>,
    mail: Mail,
    code: String,
    mood: Mood,
    age: Age,
    token: Uuid,
    profile: Value,
    time: OffsetDateTime,
    interval: PgInterval,
    bytes: Vec<u8>,
    float: f64,
    pair: Pair,
}

impl Values {
    fn random(random: &mut fastrand::Rng) -> Self {
        let (id, small) = (random.i64(0..36), random.i64(0..5));
        let user = random.choice(["user", "USER", "User"]).unwrap();
        Self {
            id,
            small,
            nickname: random.bool().then(|| format!("nick {small}")),
            mail: Mail(format!("{user}{id}@example.com")),
            code: format!("c{small}{}", " ".repeat(random.usize(0..3))),
            mood: random.choice([Mood::Sad, Mood::Fine, Mood::Glad]).unwrap(),
            age: Age(random.i32(19..26)),
            token: Uuid::from_u128(id as u128),
            profile: json!({ "level": small }),
            time: OffsetDateTime::from_unix_timestamp(random.i64(0..1_300_000)).unwrap(),
            interval: PgInterval {
                months: 0,
                days: random.i32(0..4),
                microseconds: 0,
            },
            bytes: vec![0; random.usize(0..3)],
            float: random
                .choice([0.0, -0.0, 1.5, f64::NAN, f64::INFINITY])
                .unwrap(),
            pair: Pair { a: id, b: small },
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Fetch {
    All,
    Optional,
    One,
}

const CALLS: usize = 48;

/// Returns how many bodies ran.
async fn compare<R: std::fmt::Debug + PartialEq>(
    text: &str,
    plain: impl AsyncFn(Fetch, &Values) -> sqlx::Result<Vec<R>>,
    collapsed: impl AsyncFn(Fetch, &Values) -> sqlx::Result<Vec<R>>,
) -> u64 {
    let mut random = fastrand::Rng::with_seed(text.len() as u64);
    let watch = testing::watch();
    let mut has_rows = false;
    // Twice, since the first batch of a statement chooses how later ones are sent.
    for fetch in [Fetch::All, Fetch::Optional, Fetch::One].repeat(2) {
        let calls = Vec::from_iter((0..CALLS).map(|_| Values::random(&mut random)));
        let answers = join_all(calls.iter().map(|values| collapsed(fetch, values))).await;
        for (values, answer) in calls.iter().zip(answers) {
            let expected = plain(fetch, values)
                .await
                .map_err(|error| format!("{error:?}"));
            has_rows |= expected.as_ref().is_ok_and(|rows| !rows.is_empty());
            let answer = answer.map_err(|error| format!("{error:?}"));
            assert_eq!(answer, expected, "{text}: {fetch:?} with {values:?}");
        }
    }
    assert!(has_rows, "{text} never gave a row");
    let stats = &watch.functions()[0];
    assert_eq!(
        (stats.calls, stats.batches),
        (6 * CALLS as u64, 6),
        "{text}"
    );
    watch.bodies()
}

/// `query` is `query_as` or `query_scalar`, and each case is a statement and the fields that it binds.
macro_rules! cases {
    ($pool:ident, $query:ident::<$row:ty>, $check:expr; $($text:literal $(, $field:ident)*;)+) => {$({
        cases!(@function plain, $query, $row, $text, $($field)*);
        cases!(@function #[sql_collapser(max_wait_ms = 60_000)] collapsed, $query, $row, $text, $($field)*);
        let bodies = Box::pin(compare(
            $text,
            async |fetch, values| plain($pool, fetch, values).await,
            async |fetch, values| collapsed($pool, fetch, values).await,
        ));
        let bodies = bodies.await;
        assert!($check(bodies), "{} ran {bodies} bodies", $text);
    })+};
    (@function $(#[$attribute:meta])? $name:ident, $query:ident, $row:ty, $text:literal, $($field:ident)*) => {
        $(#[$attribute])?
        async fn $name(pool: &PgPool, fetch: Fetch, _values: &Values) -> sqlx::Result<Vec<$row>> {
            Ok(match fetch {
                Fetch::All => $query($text)$(.bind(&_values.$field))*.fetch_all(pool).await?,
                Fetch::Optional => Vec::from_iter($query($text)$(.bind(&_values.$field))*.fetch_optional(pool).await?),
                Fetch::One => vec![$query($text)$(.bind(&_values.$field))*.fetch_one(pool).await?],
            })
        }
    };
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn statements_of_every_shape_give_the_same_rows() {
    let database = Database::start().await;
    let pool = &database.pool;
    cases! { pool, query_as::<Seen>, |bodies| bodies == 0;
        "SELECT * FROM users WHERE id = $1", id;
        "SELECT * FROM posts WHERE author = $1 ORDER BY score DESC, id;  -- best first", id;
        // Joins, with repeated column names.
        "SELECT * FROM users u JOIN posts p ON p.author = u.id WHERE u.id = $1 ORDER BY p.id DESC", id;
        "SELECT u.name, b.name FROM users u LEFT JOIN users b ON b.id = u.boss WHERE u.id = $1", id;
        "SELECT u.id, p.id FROM users u, LATERAL (SELECT id FROM posts WHERE author = u.id ORDER BY id LIMIT $2) p
         WHERE u.boss = $1 ORDER BY 1, 2", id, small;
        "SELECT u.id, p.id FROM (SELECT id FROM users WHERE id < $1) u FULL JOIN (SELECT id FROM posts WHERE id < $2) p
         USING (id) ORDER BY 1, 2", id, small;
        // Aggregates and windows.
        "SELECT count(*) FROM posts WHERE author = $1", id;
        "SELECT min(score), max(score), avg(score) FROM posts WHERE author = $1", id;
        "SELECT score, array_agg(id ORDER BY id) FROM posts WHERE author = $1 GROUP BY 1 HAVING count(*) > $2 ORDER BY 1", id, small;
        "SELECT score, count(*) FROM posts WHERE author = $1 GROUP BY ROLLUP (score) ORDER BY 1", id;
        "SELECT id, rank() OVER (ORDER BY score), sum(score) OVER (ORDER BY id ROWS $2 PRECEDING)
         FROM posts WHERE author = $1 ORDER BY id DESC", id, small;
        "SELECT id, row_number() OVER (ORDER BY id DESC) FROM posts WHERE author = $1 ORDER BY id", id;
        // CTEs and sets.
        "WITH mine AS MATERIALIZED (SELECT * FROM posts WHERE author = $1) SELECT name FROM mine
         WHERE score = (SELECT max(score) FROM mine) ORDER BY id", id;
        "WITH RECURSIVE up AS (SELECT id, boss FROM users WHERE id = $1 UNION ALL
         SELECT u.id, u.boss FROM users u JOIN up ON u.id = up.boss) TABLE up", id;
        "SELECT name FROM users WHERE id = $1 UNION SELECT name FROM posts WHERE author = $1 ORDER BY 1 DESC", id;
        "(SELECT id FROM posts WHERE author = $1) EXCEPT (SELECT id FROM posts WHERE score = $2) ORDER BY id", id, small;
        "SELECT DISTINCT ON (score) score, id FROM posts WHERE author = $1 ORDER BY score, id DESC", id;
        "SELECT score FROM posts WHERE author = $1 ORDER BY score", id;
        "VALUES ($1, 'a'), ($2, 'b')", id, small;
        "SELECT generate_series($1, 0, -1)", small;
        // Paging.
        "SELECT id FROM posts ORDER BY score, id LIMIT $2 OFFSET $1", id, small;
        "SELECT id FROM posts WHERE (score, id) > ($2, $1) ORDER BY score, id FETCH FIRST $2 ROWS ONLY", id, small;
        // Subqueries, views and functions.
        "SELECT EXISTS (SELECT FROM posts WHERE author = $1), $1 IN (SELECT boss FROM users)", id;
        "SELECT * FROM good_posts WHERE author = $1 ORDER BY id", id;
        "SELECT post_count($1), current_user", id;
        "SELECT count(*) FROM users";
        "SELECT name FROM users WHERE id = $2", small, id;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn values_of_every_type_mean_what_they_did() {
    let database = Database::start().await;
    let pool = &database.pool;
    cases! { pool, query_as::<Seen>, |bodies| bodies == 0;
        "SELECT id FROM users WHERE nickname = $1 ORDER BY id", nickname;
        "SELECT id, nickname FROM users WHERE $1 IS NULL OR nickname = $1 ORDER BY nickname, id", nickname;
        "SELECT id FROM users WHERE nickname IS NOT DISTINCT FROM $1 ORDER BY id", nickname;
        "SELECT id, mail FROM users WHERE mail = $1", mail;
        "SELECT id, code FROM users WHERE code = $1::bpchar ORDER BY id", code;
        "SELECT id, mood FROM users WHERE mood >= $1 AND age = $2 ORDER BY mood, id", mood, age;
        "SELECT token FROM users WHERE token = $1", token;
        "SELECT id, profile FROM users WHERE profile @> $1 ORDER BY id", profile;
        "SELECT joined FROM users WHERE joined BETWEEN $1 AND $1 + $2 ORDER BY joined DESC", time, interval;
        "SELECT id FROM users WHERE joined::date = $1::date ORDER BY id", time;
        "SELECT $1 AS bytes, $2::text AS float", bytes, float;
        "SELECT name FROM users WHERE id = ($1).a + ($1).b", pair;
        "SELECT pg_typeof($1)::text AS a, pg_typeof($2)::text AS b, pg_typeof($3)::text AS c, pg_typeof($4)::text AS d",
            age, mail, nickname, mood;
        "SELECT ROW(NULL::int8, NULL::int8)::pair AS pair FROM users WHERE id = $1", id;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn names_and_text_are_left_as_they_were() {
    let database = Database::start().await;
    let pool = &database.pool;
    cases! { pool, query_as::<Seen>, |bodies| bodies == 0;
        "SELECT $1, $1::text, $2, CAST($3 AS text), $4", id, nickname, mood, age;
        r#"SELECT '$1' AS "$1", $$ $2 $$, E'\'$1', id AS a$1 /* $1 /* ' */ */ FROM users WHERE id=$1 -- $2"#, id;
        "SELECT collapse_n::text, collapse_key.id AS collapse_own, 1 AS collapse_1
         FROM posts COLLAPSE_N, users collapse_key WHERE collapse_n.author = $1 AND collapse_key.id = 1
         ORDER BY collapse_n.id", id;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_null_is_told_from_a_missing_row() {
    let database = Database::start().await;
    let pool = &database.pool;
    cases! { pool, query_scalar::<Option<String>>, |bodies| bodies == 0;
        "SELECT nickname FROM users WHERE id = $1", id;
        "SELECT nickname FROM users WHERE boss = $1 ORDER BY id", id;
        "SELECT max(name) FROM posts WHERE author = $1", id;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_caller_gets_its_own_error() {
    let database = Database::start().await;
    let pool = &database.pool;
    // A NULL that cannot be decoded.
    cases! { pool, query_as::<(i64, String)>, |bodies| bodies == 0;
        "SELECT id, nickname FROM users WHERE id IN ($1, $1 + 1) ORDER BY id", id;
    }
    // The server's errors, also in a row that `fetch_one` would not return.
    cases! { pool, query_as::<Seen>, |bodies| bodies > 0;
        "SELECT 100 / $1 AS share", small;
        "SELECT 100 / (score - $2) FROM posts WHERE author = $1 ORDER BY id", id, small;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_column_is_added_to_the_end_of_a_row() {
    #[sql_collapser]
    async fn too_wide(pool: &PgPool, id: i64) -> sqlx::Result<(i64, i64)> {
        query_as("SELECT id FROM users WHERE id = $1")
            .bind(id)
            .fetch_one(pool)
            .await
    }

    let database = Database::start().await;
    let watch = testing::strict();
    for answer in join_all([1, 2].map(|id| too_wide(&database.pool, id))).await {
        assert!(matches!(
            answer,
            Err(sqlx::Error::ColumnIndexOutOfBounds { index: 1, len: 1 })
        ));
    }
    assert_eq!(
        (watch.batch_sizes("too_wide"), watch.bodies()),
        (vec![2], 0)
    );
}
