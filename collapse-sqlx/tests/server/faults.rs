//! Sustained traffic, through a restart of the server and a change of the schema.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use collapse_runtime::stats;
use collapse_sqlx::sql_collapser;
use futures_util::future::try_join_all;
use sqlx::{PgPool, query_as};

use crate::cluster::until;
use crate::support::{Database, Seen, run};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn no_answer_is_wrong_and_batching_resumes_after_a_restart() {
    #[sql_collapser(name = "restarted")]
    async fn team(pool: &PgPool, boss: i64) -> sqlx::Result<Vec<(i64,)>> {
        query_as("SELECT id FROM users WHERE boss = $1 ORDER BY id")
            .bind(boss)
            .fetch_all(pool)
            .await
    }

    let database = Database::start().await;
    let (is_over, answered) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicU64::new(0)),
    );
    let clients = Vec::from_iter((0..64).map(|seed| {
        let (pool, is_over, answered) = (database.pool.clone(), is_over.clone(), answered.clone());
        tokio::spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            while !is_over.load(Relaxed) {
                let boss = random.i64(1..14);
                if let Ok(rows) = team(&pool, boss).await {
                    let expected = (3 * boss..3 * boss + 3).filter(|id| *id <= 30);
                    assert_eq!(rows, Vec::from_iter(expected.map(|id| (id,))));
                    answered.fetch_add(1, Relaxed);
                }
            }
        })
    }));
    let until_batches_answer_all = || {
        until(async || {
            let bodies =
                || stats::function("restarted").map(|it| it.fallbacks.total() + it.unbatched_calls);
            let (before, goal) = (bodies(), answered.load(Relaxed) + 2000);
            until(async || answered.load(Relaxed) >= goal).await;
            bodies() == before && stats::function("restarted").unwrap().calls >= goal
        })
    };

    until_batches_answer_all().await;
    database.cluster.restart().await;
    until_batches_answer_all().await;
    is_over.store(true, Relaxed);
    try_join_all(clients).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_new_column_shows_at_once() {
    #[sql_collapser]
    async fn post(pool: &PgPool, id: i64) -> sqlx::Result<Seen> {
        query_as("SELECT * FROM posts WHERE id = $1")
            .bind(id)
            .fetch_one(pool)
            .await
    }

    let database = Database::start().await;
    let widths = async || {
        let posts = try_join_all([1, 2].map(|id| post(&database.pool, id)))
            .await
            .unwrap();
        Vec::from_iter(posts.iter().map(|post| post.0.len()))
    };
    assert_eq!(widths().await, [4, 4]);
    run(&database.pool, "ALTER TABLE posts ADD COLUMN extra int").await;
    assert_eq!(widths().await, [5, 5]);
}
