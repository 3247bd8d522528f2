//! Concurrent clients that sign up, and the check of their results against the table.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio::task::JoinSet;

use super::super::replay::Timings;
use super::Accounts;

/// Each client makes one call after another, and at least one.
#[derive(Clone, Copy, Debug)]
pub struct Rush {
    pub clients: NonZeroUsize,
    /// How many calls in a hundred repeat an earlier call's address. At most 100.
    pub duplicate_percent: u32,
    pub duration: Duration,
}

/// A rush after which the table was as its results said.
#[derive(Debug)]
pub struct Checked {
    pub timings: Timings,
    /// The calls that were told that their address was taken.
    pub duplicates: usize,
}

/// An address, and its new id unless it was taken.
type Signup = (String, Option<i64>);

impl Rush {
    /// Runs on an empty table. `sign_up` gives `None` for an address that is taken, and any error
    /// ends the rush.
    pub async fn run<F, E>(
        self,
        accounts: &Accounts,
        sign_up: impl Fn(String) -> F + Clone + Send + 'static,
    ) -> anyhow::Result<Checked>
    where
        F: Future<Output = Result<Option<i64>, E>> + Send,
        E: Into<anyhow::Error>,
    {
        accounts.reset().await.context("cannot make the table")?;
        let (addresses, started) = (Arc::new(AtomicU64::new(0)), Instant::now());
        let mut clients = JoinSet::new();
        for _ in 0..self.clients.get() {
            let (addresses, sign_up) = (addresses.clone(), sign_up.clone());
            clients.spawn(async move {
                let mut calls = Vec::new();
                while calls.is_empty() || started.elapsed() < self.duration {
                    let (email, asked) = (self.next_email(&addresses), Instant::now());
                    let id = sign_up(email.clone()).await.map_err(Into::into);
                    let id = id.with_context(|| format!("cannot sign up {email}"))?;
                    calls.push(((email, id), asked.elapsed()));
                }
                anyhow::Ok(calls)
            });
        }

        let mut calls = Vec::new();
        while let Some(client) = clients.join_next().await {
            calls.push(client??);
        }
        let elapsed = started.elapsed();
        let (signups, latencies): (Vec<_>, _) = calls.into_iter().flatten().unzip();
        Ok(Checked {
            timings: Timings::new(elapsed, latencies),
            duplicates: check(&signups, accounts.ids_by_email().await?)?,
        })
    }

    /// `used` counts the distinct addresses so far.
    fn next_email(self, used: &AtomicU64) -> String {
        let number = match used.load(Relaxed) {
            so_far @ 1.. if rand::random_ratio(self.duplicate_percent, 100) => {
                rand::random_range(..so_far)
            }
            _ => used.fetch_add(1, Relaxed),
        };
        format!("user{number}@example.com")
    }
}

/// Every address must be in the table, and exactly one of its callers must have got its id. Gives
/// the number of the others.
fn check(signups: &[Signup], mut table: HashMap<String, i64>) -> anyhow::Result<usize> {
    let (admitted, refused): (Vec<_>, Vec<_>) = signups.iter().partition(|(_, id)| id.is_some());
    for (email, _) in &refused {
        ensure!(
            table.contains_key(email),
            "{email} was refused, but is free"
        );
    }
    for (email, id) in admitted {
        let stored = table.remove(email);
        ensure!(
            stored == *id,
            "{email} got the id {id:?}, but the table has {stored:?} for it"
        );
    }
    ensure!(
        table.is_empty(),
        "no caller got the ids of {} rows",
        table.len()
    );
    Ok(refused.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_finds_each_kind_of_wrong_result() {
        let check = |results: &[(&str, Option<i64>)]| {
            let signups =
                Vec::from_iter(results.iter().map(|(email, id)| (email.to_string(), *id)));
            check(&signups, HashMap::from([("a".into(), 1), ("b".into(), 2)])).ok()
        };
        let (a, b) = (("a", Some(1)), ("b", Some(2)));

        assert_eq!(check(&[("a", None), a, b]), Some(1));
        assert_eq!(check(&[("a", Some(2)), ("b", Some(1))]), None, "swapped");
        assert_eq!(check(&[a, a, b]), None, "admitted twice");
        assert_eq!(check(&[a, b, ("c", Some(3))]), None, "lost");
        assert_eq!(
            check(&[a, b, ("c", None)]),
            None,
            "refused for another's sake"
        );
        assert_eq!(
            check(&[a, ("b", None)]),
            None,
            "written, but told otherwise"
        );
    }
}
