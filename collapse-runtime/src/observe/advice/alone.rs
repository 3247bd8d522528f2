//! Whether calls that overlap in time go alone, and what keeps them apart. Pure.

use std::collections::HashSet;

use super::evidence::{CROWD, MANY_CALLS, Traffic};
use crate::rt::RuntimeId;

/// Where in the user's code one of the values comes from that calls must agree on.
#[derive(Clone, Copy, Debug)]
pub enum ScopePart {
    /// The address of `self`, or of the `context` argument of this name.
    Instance(&'static str),
    /// `scope = <expr>`.
    Scope,
    /// The argument of this name, which is neither `context` nor listed in the `option`.
    Argument {
        /// As it is written in the signature.
        name: &'static str,
        /// `key`, or for a write `item`.
        option: &'static str,
    },
    /// `partition_by = <expr>`.
    PartitionBy,
    /// `task_locals(same(..))`, for the task-local of this name.
    TaskLocal(&'static str),
}

/// A scope that has a batch now.
pub(crate) struct WaitingScope {
    pub(crate) calls: u64,
    pub(crate) runtime: RuntimeId,
    /// One for each [`ScopePart`].
    pub(crate) part_hashes: Vec<u32>,
}

pub(super) fn advice(
    traffic: Traffic,
    parts: &[ScopePart],
    scopes: &[WaitingScope],
) -> Option<String> {
    if !nearly_all_go_alone(traffic, scopes.iter().map(|scope| scope.calls)) {
        return None;
    }
    let varieties = parts.iter().enumerate().map(|(index, part)| {
        let hashes = scopes.iter().map(|scope| scope.part_hashes.get(index));
        (part.cause_and_cure(), HashSet::<_>::from_iter(hashes).len())
    });
    let runtimes = HashSet::<_>::from_iter(scopes.iter().map(|scope| scope.runtime)).len();
    let causes = most_varied(varieties.chain([(RUNTIMES.to_owned(), runtimes)]).collect());
    (!causes.is_empty()).then(|| {
        let causes = causes.join(" ");
        format!("calls overlap, yet nearly all go in batches of one. {causes}")
    })
}

/// `waiting` has the calls of each scope that has a batch now. They count too, because in a burst
/// the small batches of quiet tenants may all end before the large ones of busy tenants.
fn nearly_all_go_alone(traffic: Traffic, waiting: impl Iterator<Item = u64> + Clone) -> bool {
    let overlap = traffic.alone_in_a_crowd >= MANY_CALLS.max(traffic.calls / 4);
    // A crowd that has just gone leaves too few scopes to tell what they differ in.
    let has_witnesses = waiting.clone().count() >= CROWD / 2;
    let calls = traffic.calls + waiting.clone().sum::<u64>();
    let shared = traffic.shared + waiting.filter(|calls| *calls > 1).sum::<u64>();
    overlap && has_witnesses && shared <= calls / 10
}

/// The causes with the most distinct values, or nearly. Where two differ in every call, curing one
/// would change nothing, while a tenant beside a request id is not at fault.
fn most_varied<Cause>(varieties: Vec<(Cause, usize)>) -> Vec<Cause> {
    let most = varieties.iter().map(|(_, values)| *values).max();
    let is_to_blame = |values: usize| values > 1 && Some(2 * values) > most;
    let causes = varieties.into_iter();
    let causes = causes.filter_map(|(cause, values)| is_to_blame(values).then_some(cause));
    causes.collect()
}

const RUNTIMES: &str = "They are on separate tokio runtimes, which never share a batch: make the \
    calls on one runtime, or set `window_ms` so that each gathers more of its own.";

impl ScopePart {
    fn cause_and_cure(self) -> String {
        match self {
            Self::Instance(name) => format!(
                "Each has its own instance of `{name}`: write `scope = global` if any instance \
                will do, or `scope = {name}.<field>` if those with an equal field will. {}",
                transactions_must_not_share(name)
            ),
            Self::Scope => "They differ in the value of `scope`: give it one that they share, \
                such as a `Scope` that is made once and cloned. Transactions must not share one."
                .to_owned(),
            Self::Argument { name, option } => format!(
                "They differ in the argument `{name}`: add it to `{option}`, or if any caller's \
                value will do, list it in `context(..)` and write a `scope`. {}",
                transactions_must_not_share(name)
            ),
            Self::PartitionBy => "They differ in the value of `partition_by`: give it one that \
                more calls share, or remove it if the batch does not depend on it."
                .to_owned(),
            Self::TaskLocal(name) => format!(
                "They differ in the task-local `{name}`: if the batch depends on only a part of \
                it, compare that part, as in `same({name}, |it| it.tenant)`."
            ),
        }
    }
}

/// Goes with all advice to widen a scope, which could show one caller another's uncommitted rows.
fn transactions_must_not_share(name: &str) -> String {
    match name {
        "self" => {
            "If it may hold a transaction, also write a `when` that is false for one.".to_owned()
        }
        _ => format!(
            "If it may be a transaction, also name the one type that may share, as in \
            `context({name}: Pool)`, or for an enum write a `when` that is false for one."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fires(calls: u64, shared: u64, alone_in_a_crowd: u64, waiting: &[u64]) -> bool {
        let traffic = Traffic {
            calls,
            shared,
            alone_in_a_crowd,
        };
        nearly_all_go_alone(traffic, waiting.iter().copied())
    }

    #[test]
    fn many_overlapping_calls_that_go_alone_are_noticed() {
        assert!(fires(256, 0, 256, &[1; 8]));
        assert!(fires(1000, 90, 256, &[1; 8]), "a few may meet by chance");
    }

    #[test]
    fn light_traffic_is_not() {
        assert!(!fires(255, 0, 255, &[1; 8]), "too few calls");
        assert!(!fires(100_000, 0, 512, &[1; 8]), "they rarely overlap");
        assert!(!fires(256, 0, 256, &[1; 2]), "the crowd has gone");
    }

    #[test]
    fn nor_are_quiet_tenants_beside_busy_ones() {
        assert!(!fires(1000, 200, 512, &[1; 8]));
        assert!(!fires(256, 0, 256, &[1, 1, 1, 100]), "a large batch is due");
    }

    #[test]
    fn the_blame_goes_to_whatever_differs_most() {
        let blamed = |values: [usize; 3]| most_varied("abc".chars().zip(values).collect());
        assert_eq!(blamed([1, 100, 5]), ['b']);
        assert_eq!(blamed([100, 1, 98]), ['a', 'c']);
        assert_eq!(blamed([1, 1, 1]), []);
    }
}
