//! A test for each of the arena's named cases, and for a sample of its random ones.

use collapse_tests::arena::{Case, Trial, cases, random_case};

fn assert_all_pass(cases: impl IntoIterator<Item = Case>) {
    let misses = |trial: Trial| {
        let misses = trial.misses().into_iter();
        misses.map(move |miss| format!("{}: {miss}", trial.case.name))
    };
    let misses: Vec<_> = cases.into_iter().map(Trial::new).flat_map(misses).collect();
    assert!(misses.is_empty(), "{misses:#?}");
}

macro_rules! named {
    ($($(#[$attribute:meta])* $name:ident,)*) => {
        $(
            #[test]
            $(#[$attribute])*
            fn $name() {
                let case = cases().into_iter().find(|case| case.name == stringify!($name));
                assert_all_pass([case.expect("a case of this name")]);
            }
        )*

        #[test]
        fn every_named_case_has_a_test() {
            let names: Vec<_> = cases().into_iter().map(|case| case.name).collect();
            assert_eq!(names, [$(stringify!($name)),*]);
        }
    };
}

named! {
    slow_450_ms,
    slow_600_ms,
    slow_2_s,
    slow_batches_only,
    half_absent,
    half_absent_jitter,
    poisoned,
    always_fails,
    always_fails_jitter,
    always_hangs,
    always_hangs_small_pool,
    half_hang_up,
    neighbour_hangs,
    recovers_errors_100_ms,
    recovers_errors_5_s,
    recovers_errors_pool_of_4,
    recovers_hangs,
    recovers_slowness_heavy,
    recovers_slowness_light,
    recovers_slowness_big_pool,
    small_pool_380_ms,
    small_pool_600_ms,
    small_pool_poisoned,
    by_key_steady,
    by_key_stall,
    by_key_128_clients,
    by_key_1000_clients,
    by_key_overload,
    tenants_lock,
    tenants_lock_giving_up,
    tenants_always_fail,
    slow_key_in_200,
    slow_keys_in_a_burst,
    refuses_everything,
    sheds_a_tenth,
    sheds_half,
    writes_lock,
    writes_poisoned,
    writes_one_hangs,
    all_get_slower,
    batches_get_slower,
}

/// The first random cases that test the `nth` promise.
fn sample(nth: u64) -> impl Iterator<Item = Case> {
    (nth..).step_by(3).take(16).map(random_case)
}

#[test]
fn random_loads_that_direct_calls_cope_with_are_no_worse() {
    assert_all_pass(sample(0));
}

#[test]
fn random_saturated_backends_keep_their_throughput() {
    assert_all_pass(sample(1));
}

#[test]
fn random_faults_are_recovered_from() {
    assert_all_pass(sample(2));
}
