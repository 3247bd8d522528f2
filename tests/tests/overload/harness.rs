//! The arena itself gives the figures that can be worked out by hand.

use collapse_tests::arena::Mode::{Attribute, Direct};
use collapse_tests::arena::{Case, Fault, Load, Recovery, Requirement, Scenario, Trial};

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
    let figures = || {
        let trial = trial(scenario.clone(), &[]);
        let record = trial.record(Attribute);
        (record.percentile(99, 0..20_000), record.queries_a_call())
    };
    assert_eq!(figures(), figures());
}
