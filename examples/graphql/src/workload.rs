//! The requests, and one timed run of them.

use std::time::{Duration, Instant};

use anyhow::bail;
use async_graphql::Value;
use cpu_time::ProcessTime;

use crate::database::{Database, Queries};
use crate::schema::Server;
use crate::sources::BATCH_SIZE;

const FIELDS: &str = "{ name orders { id product { name } } }";

/// Requests that arrive together, and between them read the first `customers` customers.
pub struct Workload {
    pub title: String,
    requests: Vec<String>,
    customers: i64,
}

pub struct Cost {
    pub queries: Queries,
    pub wall: Duration,
    pub cpu: Duration,
}

impl Workload {
    pub fn one_large(customers: i64) -> Self {
        Self {
            title: format!("One request for {customers} customers"),
            requests: vec![format!("{{ customers(first: {customers}) {FIELDS} }}")],
            customers,
        }
    }

    pub fn many_small(customers: i64) -> Self {
        let request = |id| format!("{{ customer(id: {id}) {FIELDS} }}");
        Self {
            title: format!("{customers} requests at once, for one customer each"),
            requests: (1..=customers).map(request).collect(),
            customers,
        }
    }

    /// The number of queries if, at each level, every batch but the last were full.
    pub async fn ideal_queries(&self, db: &Database) -> anyhow::Result<usize> {
        let products = db.products_ordered_by(self.customers).await?;
        let keys = [
            self.requests.len(),
            self.customers.try_into()?,
            products.try_into()?,
        ];
        Ok(keys.iter().map(|keys| keys.div_ceil(BATCH_SIZE)).sum())
    }

    /// Runs each request in a task of its own, as a web server would, and gives their answers.
    pub async fn run(&self, server: &Server, db: &Database) -> anyhow::Result<(Vec<Value>, Cost)> {
        let (wall, cpu) = (Instant::now(), ProcessTime::now());
        let spawn = |request: &String| tokio::spawn(server(request.clone()));
        let tasks: Vec<_> = self.requests.iter().map(spawn).collect();
        let mut answers = Vec::with_capacity(tasks.len());
        for task in tasks {
            let response = task.await?;
            if let Some(error) = response.errors.first() {
                bail!("a request failed: {error}");
            }
            answers.push(response.data);
        }
        let cost = Cost {
            wall: wall.elapsed(),
            cpu: cpu.elapsed(),
            queries: db.take_queries(),
        };
        Ok((answers, cost))
    }
}
