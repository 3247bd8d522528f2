//! Cases drawn from a seed, so that the policy is not fitted to the named ones.

use fastrand::Rng;

use super::scenario::{Fault, Load, Scenario};
use super::trial::{Case, Requirement};

/// The case called `random_{seed}`. Successive seeds take the three promises in turn.
pub fn random_case(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let (scenario, requirement) = match seed % 3 {
        0 => (direct_calls_cope(rng), Requirement::NoWorse),
        1 => (saturated(rng), Requirement::KeepsThroughput),
        _ => (passing_fault(rng), Requirement::Recovers),
    };
    Case {
        name: format!("random_{seed}"),
        scenario: Scenario { seed, ..scenario },
        neighbour: None,
        requirements: vec![requirement],
    }
}

/// Rates stay within these, so that a p99 means something and a run is quick.
const RATES: std::ops::RangeInclusive<f64> = 20.0..=1000.0;

fn direct_calls_cope(rng: &mut Rng) -> Scenario {
    let scenario = loaded(rng, 0.1, 0.8);
    troubled(rng, scenario)
}

fn saturated(rng: &mut Rng) -> Scenario {
    let mut scenario = loop {
        let scenario = loaded(rng, 1.2, 8.0);
        if scenario.pool.is_some() {
            break scenario;
        }
    };
    if rng.u8(..3) == 0 {
        let connections = scenario.pool.unwrap_or_default() as u32;
        scenario.load = Load::Clients((connections * rng.u32(2..50)).min(1000));
    }
    // Direct calls shed the callers that hang up in the pool's queue, and so would not be saturated.
    Scenario {
        impatient: 0.0,
        ..troubled(rng, scenario)
    }
}

fn passing_fault(rng: &mut Rng) -> Scenario {
    loop {
        let mut scenario = loaded(rng, 0.1, 20.0);
        let slow_ms = scenario.query_ms + between(rng, 200.0, 2000.0) as u64;
        let faults = [
            Fault::BatchesFail,
            Fault::BatchesHang,
            Fault::AllFail,
            Fault::AllStall,
            Fault::AllTake(slow_ms),
        ];
        let lasts_ms = between(rng, 50.0, 5000.0) as u64;
        if can_catch_up(&scenario, lasts_ms + slow_ms) {
            let fault = rng.choice(faults).unwrap();
            // Or the slowest of the slow queries would alone outlast the time allowed.
            if matches!(fault, Fault::AllTake(_)) {
                scenario.jitter = scenario.jitter.min(0.3);
            }
            return scenario.briefly(fault, lasts_ms);
        }
    }
}

/// Whether batches of 100 keys would clear, within 5 s, the calls that arrive in `lost_ms`. No
/// policy could make a backend without that much spare capacity recover in time.
fn can_catch_up(scenario: &Scenario, lost_ms: u64) -> bool {
    let (Some(pool), Load::Rate(rate)) = (scenario.pool, scenario.load) else {
        return true;
    };
    let capacity = pool as f64 * 100_000.0 / (scenario.batch_ms + 100 * scenario.key_ms) as f64;
    f64::from(rate) * lost_ms as f64 <= (capacity - f64::from(rate)) * 5000.0
}

/// A healthy backend, under a rate that is between these shares of what direct calls can serve.
fn loaded(rng: &mut Rng, least: f64, most: f64) -> Scenario {
    loop {
        let pool = (rng.u8(..4) > 0).then(|| between(rng, 2.0, 100.0) as usize);
        let query_ms = between(rng, 2.0, 1000.0) as u64;
        let key_ms = if rng.u8(..4) == 0 { rng.u64(1..15) } else { 0 };
        let rate = match pool {
            Some(size) => {
                between(rng, least, most) * size as f64 * 1000.0 / (query_ms + key_ms) as f64
            }
            None => between(rng, *RATES.start(), *RATES.end()),
        };
        if RATES.contains(&rate) {
            return Scenario {
                key_ms,
                jitter: rng.choice([0.0, 0.0, 0.3, 0.7]).unwrap(),
                // Equal keys are what could make an answer stale.
                keys: rng.choice([None, None, Some(200), Some(5000)]).unwrap(),
                ..Scenario::new(pool, query_ms, Load::Rate(rate as u32))
            };
        }
    }
}

/// Perhaps adds a lasting trouble, of a kind that direct calls do not feel.
fn troubled(rng: &mut Rng, mut scenario: Scenario) -> Scenario {
    match rng.u8(..8) {
        0 => scenario.absent = between(rng, 0.05, 1.0),
        1 => scenario.poisoned = between(rng, 0.002, 0.2),
        2 => scenario.impatient = between(rng, 0.1, 0.7),
        3 => scenario.batch_ms += between(rng, 50.0, 3000.0) as u64,
        4 => return scenario.always(Fault::BatchesFail),
        5 => return scenario.always(Fault::BatchesHang),
        _ => {}
    }
    scenario
}

/// Each order of magnitude is as likely as the next.
fn between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(rng.f64())
}
