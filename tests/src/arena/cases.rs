//! The named cases: loads and faults under which batching is apt to do harm.

use super::scenario::Fault::{
    AllFail, AllStall, AllTake, BatchesFail, BatchesHang, BatchesTake, OneBatchHangs,
};
use super::scenario::Load::{self, Burst, Clients, Rate};
use super::scenario::{Scenario, SlowKeys};
use super::trial::Case;
use super::trial::Requirement::{self, *};

pub fn cases() -> Vec<Case> {
    [
        no_worse(),
        recovers(),
        only_batches_cope(),
        cost_by_key(),
        many_scopes(),
        slow_keys(),
        refusals(),
        writes(),
        lasting_changes(),
    ]
    .concat()
}

fn case(name: &str, scenario: Scenario, requirements: &[Requirement]) -> Case {
    Case {
        name: name.to_owned(),
        scenario,
        neighbour: None,
        requirements: requirements.to_vec(),
    }
}

/// A pool that never runs out.
fn big(query_ms: u64, rate: u32) -> Scenario {
    Scenario::new(None, query_ms, Rate(rate))
}

fn pool(size: usize, query_ms: u64, rate: u32) -> Scenario {
    Scenario::new(Some(size), query_ms, Rate(rate))
}

/// What was learnt in the first seconds no longer holds.
#[rustfmt::skip]
fn lasting_changes() -> Vec<Case> {
    let absent = Scenario { absent: 0.5, seconds: 40, ..big(20, 200) };
    vec![
        case("all_get_slower", absent.later_always(AllTake(300)), &[NoWorse]),
        case("batches_get_slower", Scenario { scopes: 4, ..pool(4, 10, 200) }.later_always(BatchesTake(300)), &[NoWorse]),
    ]
}

/// Direct calls cope with all of these.
#[rustfmt::skip]
fn no_worse() -> Vec<Case> {
    let batching = &[NoWorse, QueriesACallUnder(0.2)];
    let (busy, jittery) = (|| big(50, 5000), || Scenario { jitter: 0.7, ..big(50, 5000) });
    vec![
        case("slow_450_ms", big(450, 1000), batching),
        case("slow_600_ms", big(600, 1000), batching),
        case("slow_2_s", Scenario { seconds: 40, ..big(2000, 1000) }, batching),
        case("slow_batches_only", Scenario { batch_ms: 2000, ..big(20, 2000) }, &[NoWorse]),
        case("half_absent", Scenario { absent: 0.5, ..busy() }, &[NoWorse]),
        case("half_absent_jitter", Scenario { absent: 0.5, ..jittery() }, &[NoWorse]),
        case("poisoned", Scenario { poisoned: 0.01, ..busy() }, &[NoWorse]),
        case("always_fails", busy().always(BatchesFail), &[NoWorse]),
        case("always_fails_jitter", jittery().always(BatchesFail), &[NoWorse]),
        case("always_hangs", busy().always(BatchesHang), &[NoWorse, P50Within(1.5)]),
        case("always_hangs_small_pool", pool(10, 50, 100).always(BatchesHang), &[NoWorse]),
        case("half_hang_up", Scenario { impatient: 0.5, ..big(300, 1000) }, &[NoWorse]),
        Case {
            neighbour: Some(Scenario { seed: 100, ..big(50, 1000).always(BatchesHang) }),
            ..case("neighbour_hangs", Scenario { absent: 0.5, ..big(50, 1000) }, &[NoWorse, IgnoresNeighbour])
        },
    ]
}

#[rustfmt::skip]
fn recovers() -> Vec<Case> {
    let light = Scenario { seconds: 60, ..pool(10, 200, 45) };
    [
        ("recovers_errors_100_ms", pool(10, 100, 1000).briefly(BatchesFail, 100)),
        ("recovers_errors_5_s", pool(10, 100, 1000).briefly(BatchesFail, 5000)),
        ("recovers_errors_pool_of_4", pool(4, 30, 1000).briefly(BatchesFail, 100)),
        ("recovers_hangs", pool(10, 100, 1000).briefly(BatchesHang, 1000)),
        ("recovers_slowness_heavy", pool(10, 100, 1000).briefly(AllTake(1500), 3000)),
        ("recovers_slowness_light", light.briefly(AllTake(1500), 3000)),
        ("recovers_slowness_big_pool", big(50, 1000).briefly(AllTake(600), 10_000)),
    ]
    .map(|(name, scenario)| case(name, scenario, &[Recovers]))
    .into()
}

#[rustfmt::skip]
fn only_batches_cope() -> Vec<Case> {
    vec![
        case("small_pool_380_ms", pool(10, 380, 1000), &[P99AtMost(900)]),
        case("small_pool_600_ms", pool(10, 600, 1000), &[P99AtMost(1200)]),
        case("small_pool_poisoned", Scenario { poisoned: 0.01, ..pool(10, 50, 1000) }, &[P99AtMost(1500)]),
    ]
}

/// Like a model on two CPUs: a batch saves little, so any work done twice shows.
#[rustfmt::skip]
fn cost_by_key() -> Vec<Case> {
    let model = |load: Load| Scenario { key_ms: 12, ..Scenario::new(Some(2), 4, load) };
    vec![
        case("by_key_steady", model(Rate(100)), &[NoWorse]),
        case("by_key_stall", model(Rate(90)).briefly(AllTake(1004), 1000), &[Recovers]),
        case("by_key_128_clients", model(Clients(128)), &[KeepsThroughput]),
        case("by_key_1000_clients", Scenario { seconds: 60, ..model(Clients(1000)) }, &[KeepsThroughput]),
        case("by_key_overload", model(Rate(200)), &[KeepsThroughput]),
    ]
}

/// Each tenant is too quiet to learn much by itself.
#[rustfmt::skip]
fn many_scopes() -> Vec<Case> {
    let tenants = |scopes, rate| Scenario { scopes, seconds: 60, seed: 1, ..pool(10, 50, rate) };
    let giving_up = Scenario { give_up_ms: Some(1000), ..tenants(200, 160) };
    vec![
        case("tenants_lock", tenants(200, 140).briefly(AllStall, 2000), &[Recovers, NoWorse]),
        case("tenants_lock_giving_up", giving_up.briefly(AllStall, 2000), &[Recovers, NoWorse]),
        case("tenants_always_fail", tenants(20, 140).always(BatchesFail), &[NoWorse, AddsFewQueries]),
    ]
}

#[rustfmt::skip]
fn slow_keys() -> Vec<Case> {
    let slow = |count, of_every, ms| Some(SlowKeys { count, of_every, ms });
    let rare = Scenario { slow_keys: slow(1, 200, 10_000), seconds: 40, settled_seconds: 30, ..big(5, 2000) };
    let burst = Scenario { slow_keys: slow(200, 400, 20_000), settled_seconds: 20, ..Scenario::new(None, 5, Burst(400)) };
    vec![
        case("slow_key_in_200", rare, &[NoWorse, AddsFewQueries]),
        case("slow_keys_in_a_burst", burst, &[P99AtMost(1500)]),
    ]
}

#[rustfmt::skip]
fn refusals() -> Vec<Case> {
    // Either way the capacity is 500 calls a second.
    let shedding = |rate| Scenario { sheds: true, ..pool(50, 100, rate) };
    let serves_by_batches = &[ServesAtLeast(450.0), QueriesACallUnder(0.1)];
    vec![
        case("refuses_everything", big(5, 1000).always(AllFail), &[QueriesACallUnder(1.1)]),
        case("sheds_a_tenth", shedding(550), serves_by_batches),
        case("sheds_half", shedding(1000), serves_by_batches),
    ]
}

#[rustfmt::skip]
fn writes() -> Vec<Case> {
    vec![
        case("writes_lock", pool(10, 50, 1000).writing().briefly(AllStall, 2000), &[Recovers]),
        case("writes_poisoned", Scenario { poisoned: 0.01, ..big(20, 1000).writing() }, &[P50Within(5.0), NoWorse]),
        case("writes_one_hangs", big(5, 1000).writing().briefly(OneBatchHangs, 1000), &[Recovers, P99AtMost(15)]),
    ]
}
