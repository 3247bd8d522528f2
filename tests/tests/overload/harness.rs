//! The arena itself gives the figures that can be worked out by hand.

use collapse_tests::arena::Mode::{Attribute, Direct};
use collapse_tests::arena::{
    Case, Fault, Load, Recovery, Requirement, Scenario, SlowKeys, Trial, random_case,
};

fn trial(scenario: Scenario, requirements: &[Requirement]) -> Trial {
    Trial::new(Case {
        name: String::new(),
        scenario,
        neighbour: None,
        requirements: requirements.to_vec(),
    })
}

#[test]
fn a_saturated_pool_serves_a_query_for_each_connection_at_a_time() {
    let trial = trial(Scenario::new(Some(2), 100, Load::Clients(10)), &[]);
    assert_eq!(trial.throughput(Direct), 20.0);
    assert_eq!(trial.percentile(99, Direct), 500);
    assert_eq!(trial.record(Direct).samples[0].waiting, 10);
}

#[test]
fn a_dropped_query_keeps_its_connection() {
    let mut scenario = Scenario::new(Some(2), 100, Load::Rate(200));
    scenario.impatient = 1.0;
    let trial = trial(scenario, &[]);
    let queries = trial.record(Direct).samples[9].bodies;
    assert!((195..=202).contains(&queries), "{queries} in 10 s");
}

#[test]
fn a_backlog_takes_as_long_to_clear_as_the_spare_capacity_says() {
    // 3 s at 50 calls/s leave 150 waiting, and 50 more can be served each second.
    let scenario = Scenario::new(Some(10), 100, Load::Rate(50)).briefly(Fault::AllStall, 3000);
    let recovery = trial(scenario, &[]).recovery(Direct).unwrap();
    assert!((Recovery::AfterSeconds(3)..=Recovery::AfterSeconds(4)).contains(&recovery));
}

#[test]
fn a_requirement_that_cannot_be_met_is_a_miss() {
    let scenario = Scenario::new(None, 100, Load::Clients(1));
    let misses = trial(scenario, &[Requirement::P99AtMost(99)]).misses();
    assert_eq!(misses, ["p99 is 100 ms, over 99"]);
}

#[test]
fn a_run_repeats_exactly() {
    let mut scenario = Scenario::new(Some(4), 30, Load::Rate(100)).briefly(Fault::BatchesHang, 900);
    (scenario.jitter, scenario.poisoned, scenario.impatient) = (0.7, 0.01, 0.1);
    (scenario.scopes, scenario.readers, scenario.writers) = (5, 2, 2);
    let figures = || {
        let trial = trial(scenario.clone(), &[]);
        let record = trial.record(Attribute);
        (record.percentile(99, 0..20_000), record.queries_a_call())
    };
    assert_eq!(figures(), figures());
}

#[test]
fn scopes_share_one_pool_or_have_one_each() {
    for (has_pool_each, served) in [(false, 20.0), (true, 60.0)] {
        let mut scenario = Scenario::new(Some(2), 100, Load::Rate(200)).writing();
        (scenario.scopes, scenario.has_pool_each) = (3, has_pool_each);
        assert_eq!(trial(scenario, &[]).throughput(Direct), served);
    }
}

#[test]
fn latency_is_judged_on_ordinary_keys() {
    let mut scenario = Scenario::new(None, 5, Load::Rate(100));
    scenario.slow_keys = Some(SlowKeys {
        count: 1,
        of_every: 10,
        ms: 3000,
    });
    let trial = trial(scenario, &[]);
    assert_eq!(trial.percentile(99, Direct), 5);
    let waiting = trial.record(Direct).samples[9].waiting;
    assert!((25..=35).contains(&waiting), "{waiting} slow keys in 3 s");
}

#[test]
fn a_persistent_client_tries_three_times_and_then_has_no_answer() {
    let mut scenario = Scenario::new(None, 200, Load::Burst(10));
    (scenario.give_up_ms, scenario.persistent) = (Some(100), 1.0);
    let trial = trial(scenario, &[]);
    assert_eq!(trial.record(Direct).queries_a_call(), 3.0);
    assert_eq!(trial.record(Direct).percentile(50, 0..1), u64::MAX);
}

#[test]
fn only_the_callers_in_a_write_batch_that_hangs_are_exempt() {
    let reads = Scenario::new(None, 5, Load::Burst(10)).always(Fault::BatchesHang);
    let exempt = |scenario| trial(scenario, &[]).record(Attribute).exempt_share(0..1);
    assert_eq!(exempt(reads.clone()), 0.0);
    assert!(exempt(reads.writing()) >= 0.9);
    assert_eq!(
        exempt(Scenario::new(None, 5, Load::Burst(10)).writing()),
        0.0
    );
}

#[test]
fn a_tenth_or_more_of_the_random_cases_have_each_trait() {
    let scenarios: Vec<_> = (0..600)
        .map(|seed| random_case(seed).scenario.to_string())
        .collect();
    let traits = "has_pool_each scopes is_skewed readers writers slow_keys largest_batch \
                  fails_at_once lasting_fault passing_fault give_up_ms persistent";
    for name in traits.split(' ') {
        let count = scenarios.iter().filter(|it| it.contains(name)).count();
        assert!(count >= 60, "{count} of 600 have {name}");
    }
}
