//! Seeded random scenarios, checked against a plain model of promises 1 to 6.
//!
//! Every call is also a write, and [`Backend::call`] checks its answer's key, scope and freshness.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::runtime::{Builder, Handle};
use tokio::time::{sleep, timeout};

use crate::backend::*;

const MAX_WAIT: u64 = 200;
const WINDOW: u64 = 25;
const SIZE: usize = 3;
const SCOPES: usize = 2;

collapsed!(adaptive, max_wait_ms = MAX_WAIT, max_batch_size = SIZE);
collapsed!(
    windowed,
    max_wait_ms = MAX_WAIT,
    max_batch_size = SIZE,
    window_ms = WINDOW
);
collapsed!(
    sharing,
    max_wait_ms = MAX_WAIT,
    max_batch_size = SIZE,
    share_in_flight
);
collapsed!(
    limited,
    max_wait_ms = MAX_WAIT,
    max_batch_size = SIZE,
    max_concurrent_batches = 1,
    max_concurrent_fallbacks = 2
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Options {
    Adaptive,
    Windowed,
    Sharing,
    Limited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Patient,
    GivesUpAfter(u64),
    /// Is left alone after some polls, and then dropped or polled again.
    Stalls {
        polls: usize,
        lasts: u64,
        returns: bool,
    },
}

#[derive(Clone, Copy, Debug)]
struct Caller {
    at: u64,
    scope: usize,
    id: u32,
    fate: Fate,
}

/// What became of a [`Caller`].
#[derive(Debug)]
struct Visit {
    caller: Caller,
    number: usize,
    reply: Option<Reply>,
    left: u64,
}

async fn visit(backend: Arc<Backend>, options: Options, caller: Caller) -> Visit {
    backend.until(caller.at).await;
    let number = backend.next_call();
    let mut call = match options {
        Options::Adaptive => backend.call(adaptive, caller.id),
        Options::Windowed => backend.call(windowed, caller.id),
        Options::Sharing => backend.call(sharing, caller.id),
        Options::Limited => backend.call(limited, caller.id),
    };
    let reply = match caller.fate {
        Fate::Patient => Some(call.await),
        Fate::GivesUpAfter(delay) => timeout(ms(delay), call).await.ok(),
        Fate::Stalls {
            mut polls,
            lasts,
            returns,
        } => {
            let early = poll_fn(|cx| {
                polls -= 1;
                match call.as_mut().poll(cx) {
                    Poll::Pending if polls == 0 => Poll::Ready(None),
                    polled => polled.map(Some),
                }
            });
            match early.await {
                None => {
                    sleep(ms(lasts)).await;
                    if returns { Some(call.await) } else { None }
                }
                early => early,
            }
        }
    };
    Visit {
        caller,
        number,
        reply,
        left: backend.now(),
    }
}

/// Plays a scenario on a new runtime, and checks what must hold in every one.
fn play(
    options: Options,
    callers: &[Caller],
    batches: &[Act],
    bodies: &[Act],
) -> (Vec<Arc<Backend>>, Vec<Visit>) {
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let backends = Vec::from_iter((0..SCOPES).map(|_| Backend::new(batches, bodies)));
        let spawn =
            |caller: &Caller| tokio::spawn(visit(backends[caller.scope].clone(), options, *caller));
        let visits = replies(callers.iter().map(spawn)).await;
        // Lets a check for a stall that was queued in this very instant end.
        sleep(ms(1)).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
        for (scope, backend) in backends.iter().enumerate() {
            let visits = Vec::from_iter(visits.iter().filter(|visit| visit.caller.scope == scope));
            backend.assert_nothing_left();
            check_batches(backend, &visits);
            for visit in &visits {
                check_reply(backend, options, visit);
                if visit.caller.fate == Fate::Patient {
                    check_wait(backend, options, visit, &visits);
                }
            }
        }
        (backends, visits)
    })
}

fn check_batches(backend: &Backend, visits: &[&Visit]) {
    for (at, ids) in backend.batches() {
        let present = visits
            .iter()
            .filter(|visit| (visit.caller.at..=visit.left).contains(&at));
        let wanted = BTreeSet::from_iter(present.map(|visit| &visit.caller.id));
        let sent = BTreeSet::from_iter(&ids);
        assert!(sent.is_subset(&wanted), "unwanted keys in {ids:?} at {at}");
        assert!(
            sent.len() == ids.len() && (1..=SIZE).contains(&ids.len()),
            "{ids:?}"
        );
    }
}

/// A caller runs the body at most once, and only its own run can fail it.
fn check_reply(backend: &Backend, options: Options, visit: &Visit) {
    let bodies = backend.bodies_of(visit.number);
    let is_explained = match (visit.reply, &bodies[..]) {
        (Some(Stale(_)), []) => options == Options::Sharing,
        (None | Some(Batch(_) | Shared(_)), []) | (None, [_]) => true,
        (Some(Body(_)), [(_, Succeed(_))]) => true,
        (Some(Failed(_)), [(_, Fail(_))]) => true,
        (Some(Panicked(_)), [(_, Panic(_))]) => true,
        _ => false,
    };
    assert!(is_explained, "{visit:?} ran {bodies:?}");
}

/// One `MAX_WAIT` for the batch, and one more only for another caller's run of the body.
fn check_wait(backend: &Backend, options: Options, visit: &Visit, visits: &[&Visit]) {
    let has_company = visits
        .iter()
        .filter(|other| other.caller.id == visit.caller.id)
        .count()
        > 1;
    let (until, waits) = match (visit.reply, &backend.bodies_of(visit.number)[..]) {
        (Some(Batch(at) | Stale(at)), _) => (at, 1),
        // The line for a fallback slot has no deadline.
        _ if options == Options::Limited => return,
        (_, [(at, _)]) => (*at, 1 + u64::from(has_company)),
        _ => (visit.left, 2),
    };
    assert!(
        until <= visit.caller.at + waits * MAX_WAIT,
        "{visit:?} waited until {until}"
    );
}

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
        for (scope, backend) in backends.iter().enumerate() {
            let (mut batches, mut bodies, mut ends) = (Vec::new(), Vec::new(), Vec::new());
            let callers = callers.iter().copied().filter(|caller| caller.scope == scope);
            for (opened, sent, members) in expected_batches(callers) {
                let (ids, deadline) = (distinct_ids(&members), opened + MAX_WAIT);
                let ending = match nth_act(&acts, batches.len()) {
                    Succeed(delay) if sent + delay < deadline => Ok(sent + delay),
                    Fail(delay) | Panic(delay) => Err(deadline.min(sent + delay)),
                    Succeed(_) | Hang => Err(deadline),
                };
                bodies.extend(ids.iter().filter_map(|_| ending.err()));
                ends.extend(members.iter().map(|_| ending.unwrap_or_else(|at| at + 3)));
                batches.push((sent, ids));
            }
            bodies.sort();
            let visits = visits.iter().filter(|visit| visit.caller.scope == scope);
            prop_assert_eq!(backend.batches(), batches);
            prop_assert_eq!(backend.bodies(), bodies);
            prop_assert_eq!(Vec::from_iter(visits.map(|visit| visit.left)), ends);
        }
    }
}
