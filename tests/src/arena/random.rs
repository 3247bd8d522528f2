//! Cases drawn from a seed, so that the policy is not fitted to the named ones.

use std::ops::RangeInclusive;

use fastrand::Rng;

use super::functions::FUNCTIONS;
use super::scenario::{Fault, Load, RECOVERY_MS, Scenario, SlowKeys};
use super::trial::{Case, MAX_WAIT_MS, Requirement::*};

/// Rates stay within these, so that a p99 means something and a run is quick.
const RATES: RangeInclusive<f64> = 20.0..=1000.0;

/// Direct calls cope with a load up to this share of what they can serve.
const COPING: f64 = 0.8;

/// The case called `random_{seed}`. Successive seeds take in turn a load that direct calls cope
/// with, one that saturates them, and any load with a passing fault.
pub fn random_case(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let (loads, has_fault) = match seed % 3 {
        0 => (0.1..=COPING, false),
        1 => (1.2..=8.0, false),
        _ => (0.1..=20.0, true),
    };
    let (scenario, load) = loop {
        // The traits are kept while numbers are tried, so that awkward ones are not drawn less.
        let traits = traits(rng);
        if let Some(drawn) = (0..200).find_map(|_| sized(rng, &traits, &loads, has_fault)) {
            break drawn;
        }
    };
    let mut requirements = vec![KeepsThroughputBeyondChance, AddsFewQueries];
    requirements.extend((load <= COPING).then_some(NoWorseBeyondChance));
    requirements.extend(has_fault.then_some(RecoversBeyondChance));
    Case {
        name: format!("random_{seed}"),
        scenario: Scenario { seed, ..scenario },
        neighbour: None,
        requirements,
    }
}

/// Everything that does not depend on the backend's size and speed. Until `sized` has those,
/// `batch_ms` and `give_up_ms` hold only what is added to the time of a query.
fn traits(rng: &mut Rng) -> Scenario {
    let mut it = Scenario::new(None, 0, Load::Rate(0));
    if !one_in(rng, 4) {
        it.scopes = between(rng, 2.0, 201.0) as u32;
        it.has_pool_each = one_in(rng, 3);
        // With a pool each, skew would saturate some pools and leave the others idle.
        it.is_skewed = !it.has_pool_each && one_in(rng, 3);
    }
    let functions = between(rng, 1.0, FUNCTIONS as f64 + 1.0) as usize;
    (it.readers, it.writers) = match rng.u8(..4) {
        0 => (0, functions),
        1 => {
            let writers = rng.usize(1..functions.max(2));
            (functions.max(2) - writers, writers)
        }
        _ => (functions, 0),
    };
    it.key_ms = if one_in(rng, 4) { rng.u64(1..15) } else { 0 };
    it.jitter = rng.choice([0.0, 0.0, 0.3, 0.7]).unwrap();
    it.fails_at_once = one_in(rng, 3);
    if one_in(rng, 6) {
        it.largest_batch = Some(between(rng, 2.0, 100.0) as usize);
    }
    if one_in(rng, 3) {
        it.give_up_ms = Some(between(rng, 1.0, 10.0) as u64 * MAX_WAIT_MS);
        it.persistent = rng.choice([0.0, 0.0, 0.3, 1.0]).unwrap();
    }
    if it.readers > 0 {
        // Equal keys are what could make an answer stale.
        it.keys = rng.choice([None, None, Some(200), Some(5000)]).unwrap();
        it.slow_keys = one_in(rng, 5).then(|| SlowKeys {
            count: 1,
            of_every: rng.choice([50, 200, it.keys.unwrap_or(1000)]).unwrap(),
            ms: between(rng, 1000.0, 10_000.0) as u64,
        });
    }
    match rng.u8(..10) {
        0 if it.readers > 0 => it.absent = share_between(rng, 0.05, 1.0),
        1 => it.poisoned = share_between(rng, 0.002, 0.2),
        2 => it.impatient = share_between(rng, 0.1, 0.7),
        3 => it.batch_ms = between(rng, 50.0, 3000.0) as u64,
        4 => it.lasting_fault = Some(Fault::BatchesFail),
        5 => it.lasting_fault = Some(Fault::BatchesHang),
        _ => {}
    }
    it
}

/// Adds a backend and a load, which is returned too, as a share of what direct calls can serve.
/// `None` if the case would be slow to run, or no policy could pass it.
fn sized(
    rng: &mut Rng,
    traits: &Scenario,
    loads: &RangeInclusive<f64>,
    has_fault: bool,
) -> Option<(Scenario, f64)> {
    let mut it = traits.clone();
    let least_pool = if it.has_pool_each { 1.0 } else { 2.0 };
    let is_limited = it.has_pool_each || *loads.start() > COPING || !one_in(rng, 8);
    it.pool = is_limited.then(|| between(rng, least_pool, 100.0) as usize);
    it.query_ms = between(rng, 2.0, 1000.0) as u64;
    it.batch_ms += it.query_ms;
    // Clients leave time for the wait that is allowed, and for two queries on the slow side.
    let slow_query_ms = ((it.query_ms + it.key_ms) as f64 * (1.0 + 4.0 * it.jitter)) as u64;
    it.give_up_ms = it.give_up_ms.map(|ms| ms + 2 * slow_query_ms);

    let (load, rate) = match it.connections() {
        Some(connections) => {
            let load = between(rng, *loads.start(), *loads.end());
            (load, load * connections * 1000.0 / it.direct_ms())
        }
        None => (0.0, between(rng, *RATES.start(), *RATES.end())),
    };
    if !RATES.contains(&rate) || slow_keys_can_fill_a_pool(&it, rate) {
        return None;
    }
    it.load = Load::Rate(rate as u32);
    if has_fault {
        it = with_passing_fault(rng, it)?;
    }
    if load > 1.0 {
        // Direct calls shed the callers that hang up in the pool's queue, and so would cope.
        it.impatient = 0.0;
        if one_in(rng, 4) && suits_clients(&it) {
            let clients = it.connections()? as u32 * rng.u32(2..50);
            it.load = Load::Clients(clients.min(most_clients(&it)));
        }
    }
    it.settled_seconds = ((5000.0 / rate) as u64).clamp(10, 60);
    it.seconds = (it.fault_end().unwrap_or(0) + RECOVERY_MS).div_ceil(1000) + it.settled_seconds;
    Some((it, load))
}

/// If so, luck decides the latency of ordinary keys, with the attribute or without.
fn slow_keys_can_fill_a_pool(it: &Scenario, rate: f64) -> bool {
    let (Some(_), Some(pool), Some(connections)) = (it.slow_keys, it.pool, it.connections()) else {
        return false;
    };
    pool < 8 || rate * it.slow_ms() / 1000.0 > connections / 4.0
}

/// A client whose write hangs would never call again, so throughput would count the exempt. And
/// clients that give up fall into step, so that luck decides how many are served.
fn suits_clients(it: &Scenario) -> bool {
    let loses_clients = it.writers > 0 && it.ever_has(Fault::BatchesHang);
    let can_saturate = it
        .connections()
        .is_some_and(|all| 2.0 * all <= f64::from(most_clients(it)));
    can_saturate && !loses_clients && it.give_up_ms.is_none()
}

/// Keeps a run quick, even if batches serve every client in the time of one query.
fn most_clients(it: &Scenario) -> u32 {
    (3 * (it.query_ms + it.key_ms) as u32).min(1000)
}

fn with_passing_fault(rng: &mut Rng, it: Scenario) -> Option<Scenario> {
    let slow_ms = it.query_ms + between(rng, 200.0, 2000.0) as u64;
    let faults = [
        Fault::BatchesFail,
        Fault::BatchesHang,
        Fault::AllFail,
        Fault::AllStall,
        Fault::AllTake(slow_ms),
    ];
    let (fault, lasts_ms) = (rng.choice(faults)?, between(rng, 50.0, 5000.0) as u64);
    // The slowest of the slow queries would alone outlast the time allowed.
    let is_too_slow = fault == Fault::AllTake(slow_ms) && it.jitter > 0.3;
    let is_fair = !is_too_slow && it.can_catch_up(lasts_ms + slow_ms);
    is_fair.then(|| it.briefly(fault, lasts_ms))
}

fn one_in(rng: &mut Rng, count: u8) -> bool {
    rng.u8(..count) == 0
}

/// Each order of magnitude is as likely as the next.
fn between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(rng.f64())
}

/// Rounded, so that it prints short.
fn share_between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    (between(rng, least, most) * 1000.0).round() / 1000.0
}
