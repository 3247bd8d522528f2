//! Seeded random scenarios, checked against a plain model of promises 1 to 6.
//!
//! Every call is also a write, and [`Backend::call`] checks its answer's key, scope and freshness.

mod crowds;
mod scenario;

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::scenario::*;
use crate::backend::*;

/// The batches of one scope under a fixed window, as (opened, sent, callers).
fn expected_batches(callers: impl Iterator<Item = Caller>) -> Vec<(u64, u64, Vec<Caller>)> {
    let mut batches = Vec::<(u64, u64, Vec<Caller>)>::new();
    for caller in callers {
        if batches.last().is_none_or(|(_, sent, _)| *sent < caller.at) {
            batches.push((caller.at, caller.at + WINDOW, Vec::new()));
        }
        let (_, sent, members) = batches.last_mut().unwrap();
        members.push(caller);
        if distinct_ids(members).len() == SIZE {
            *sent = caller.at;
        }
    }
    batches
}

fn distinct_ids(callers: &[Caller]) -> Vec<u32> {
    let mut seen = BTreeSet::new();
    callers
        .iter()
        .map(|caller| caller.id)
        .filter(|id| seen.insert(*id))
        .collect()
}

/// Mostly short, so that events collide, and sometimes past a deadline.
fn any_delay() -> impl Strategy<Value = u64> + Clone {
    prop_oneof![4 => 0..4u64, 3 => 0..50u64, 1 => 0..3 * MAX_WAIT]
}

fn acts(
    delay: impl Strategy<Value = u64> + Clone + 'static,
    hangs: u32,
) -> impl Strategy<Value = Vec<Act>> {
    let act = (0..9 + hangs, delay).prop_map(|(kind, delay)| match kind {
        0..6 => Succeed(delay),
        6..8 => Fail(delay),
        8 => Panic(delay),
        _ => Hang,
    });
    vec(act, 1..12)
}

fn disruption() -> impl Strategy<Value = Fate> {
    let stall = |(polls, lasts, returns)| Fate::Stalls {
        polls,
        lasts,
        returns,
    };
    prop_oneof![
        1 => any_delay().prop_map(Fate::GivesUpAfter),
        2 => (1..5usize, any_delay(), any::<bool>()).prop_map(stall),
    ]
}

fn callers(
    gap: impl Strategy<Value = u64>,
    fate: impl Strategy<Value = Fate>,
) -> impl Strategy<Value = Vec<Caller>> {
    vec((gap, 0..SCOPES, 0..5u32, fate), 1..25).prop_map(|callers| {
        let mut at = 0;
        let place = |(gap, scope, id, fate)| {
            at += gap;
            Caller {
                at,
                scope,
                id,
                fate,
            }
        };
        callers.into_iter().map(place).collect()
    })
}

fn any_gap() -> impl Strategy<Value = u64> {
    prop_oneof![3 => Just(0), 2 => any_delay()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_promises_hold_whatever_callers_and_the_backend_do(
        callers in callers(any_gap(), prop_oneof![Just(Fate::Patient), disruption()]),
        batches in acts(any_delay(), 1),
        bodies in acts(any_delay(), 0),
    ) {
        for options in [Options::Adaptive, Options::Windowed, Options::Sharing, Options::Limited] {
            play(options, &callers, &batches, &bodies);
        }
    }

    #[test]
    fn two_disruptive_callers_send_nobody_else_to_the_body(
        mut callers in callers(any_gap(), Just(Fate::Patient)),
        disruptions in vec((any::<prop::sample::Index>(), disruption()), 2),
        latency in 0..=10u64,
    ) {
        for (index, fate) in disruptions {
            index.get_mut(&mut callers).fate = fate;
        }
        for options in [Options::Adaptive, Options::Windowed] {
            let (_, visits) = play(options, &callers, &[Succeed(latency)], &[Succeed(1)]);
            for visit in visits.iter().filter(|visit| visit.caller.fate == Fate::Patient) {
                prop_assert!(matches!(visit.reply, Some(Batch(_))), "{visit:?}");
            }
        }
    }

    /// The steps of 10 and 5 ms keep calls, windows, answers and deadlines from coinciding.
    #[test]
    fn a_fixed_window_gives_exactly_the_batches_bodies_and_times_of_the_model(
        callers in callers((1..3u64).prop_map(|gap| gap * 10), Just(Fate::Patient)),
        acts in acts((0..50u64).prop_map(|delay| delay * 5 + 1), 1),
    ) {
        let (backends, visits) = play(Options::Windowed, &callers, &acts, &[Succeed(3)]);
        let (mut failures, mut expected) = (0, Vec::new());
        for scope in 0..SCOPES {
            let (mut batches, mut bodies, mut ends) = (Vec::new(), Vec::new(), Vec::new());
            let callers = callers.iter().copied().filter(|caller| caller.scope == scope);
            for (opened, sent, members) in expected_batches(callers) {
                let (ids, deadline) = (distinct_ids(&members), opened + MAX_WAIT);
                let ending = match nth_act(&acts, batches.len()) {
                    Succeed(delay) if sent + delay < deadline => Ok(sent + delay),
                    Fail(delay) | Panic(delay) => Err(deadline.min(sent + delay)),
                    Succeed(_) | Hang => Err(deadline),
                };
                failures += usize::from(ending.is_err());
                bodies.extend(ids.iter().filter_map(|_| ending.err()));
                ends.extend(members.iter().map(|_| ending.unwrap_or_else(|at| at + 3)));
                batches.push((sent, ids));
            }
            bodies.sort();
            expected.push((batches, bodies, ends));
        }
        // More may suspend batching, which this model leaves to the crowds.
        prop_assume!(failures <= 3);
        for (scope, (backend, (batches, bodies, ends))) in backends.iter().zip(expected).enumerate() {
            let visits = visits.iter().filter(|visit| visit.caller.scope == scope);
            prop_assert_eq!(backend.batches(), batches);
            prop_assert_eq!(backend.bodies(), bodies);
            prop_assert_eq!(Vec::from_iter(visits.map(|visit| visit.left)), ends);
        }
    }
}
