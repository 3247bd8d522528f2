//! The controller alone, told of made-up queries. The arena judges how its rules work together.

use std::time::{Duration, Instant};

use super::*;

const WAIT: Duration = Duration::from_millis(500);

struct Driver {
    controller: Controller,
    now: Instant,
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn answered(calls: usize) -> Ending {
    Ending::Replied {
        answered: calls,
        unanswered: 0,
    }
}

impl Driver {
    fn new() -> Self {
        let (controller, now) = (Controller::new(), Instant::now());
        Self { controller, now }
    }

    fn batch(&mut self, scope: ScopeId, keys: usize, took_ms: u64, ending: Ending) {
        let is_probe = self.controller.admit(scope, WAIT, self.now) == Admission::Probe;
        let lesson = Lesson {
            is_probe,
            ..Lesson::of(self.now, keys, ending)
        };
        self.now += ms(took_ms);
        self.controller.learn(scope, &lesson, WAIT, self.now);
    }

    /// Runs as many bodies at once as scope 0 may, and gives its limit after that.
    fn bodies(&mut self, took_ms: u64, is_ok: bool) -> usize {
        let (controller, began) = (&mut self.controller, self.now);
        controller.caller_came(0);
        let (limit, _) = controller.slots(0, WAIT, began);
        (0..limit).for_each(|_| controller.body_began(0, began));
        self.now += ms(took_ms);
        for in_use in 1..=limit {
            let is_near_limit = 2 * in_use >= limit;
            let body = Body {
                began,
                role: Role::Fallback { is_near_limit },
                is_ok: Some(is_ok),
            };
            controller.body_ended(0, &body, WAIT, self.now);
        }
        controller.caller_left(0);
        controller.limit(0)
    }

    fn conditions(&self, scope: ScopeId) -> Conditions {
        self.controller.conditions(scope, WAIT, self.now)
    }

    /// How many batches of `scope` fail before batching is suspended there.
    fn fail_until_suspended(&mut self, scope: impl Fn(u64) -> ScopeId) -> u64 {
        let suspends = |nth: &u64| {
            self.batch(scope(*nth), 2, 1, Ending::Failed);
            self.conditions(scope(*nth)).is_suspended
        };
        (1..1000).find(suspends).expect("it is never suspended")
    }
}

#[test]
fn quiet_scopes_learn_together_that_batches_fail() {
    assert_eq!(Driver::new().fail_until_suspended(|_| 0), 22);
    assert_eq!(Driver::new().fail_until_suspended(|nth| nth), 22);
}

#[test]
fn a_sick_scope_does_not_suspend_a_healthy_one() {
    let mut driver = Driver::new();
    driver.controller.caller_came(1);
    for _ in 0..100 {
        driver.batch(0, 10, 1, answered(10));
        driver.batch(1, 10, 1000, Ending::Dropped);
        assert!(!driver.conditions(0).is_suspended);
    }
    assert!(driver.conditions(1).is_suspended);
}

#[test]
fn rare_failures_never_add_up() {
    let mut driver = Driver::new();
    for nth in 0..10_000 {
        let ending = [Ending::Failed, answered(1)][usize::from(nth % 20 > 0)];
        driver.batch(0, 1, 1, ending);
        assert!(!driver.conditions(0).is_suspended);
    }
}

#[test]
fn only_the_probes_own_result_resumes_batching() {
    let mut driver = Driver::new();
    driver.fail_until_suspended(|_| 0);
    driver.now += WAIT;
    assert_eq!(
        driver.controller.admit(0, WAIT, driver.now),
        Admission::Probe
    );
    assert_eq!(
        driver.controller.admit(0, WAIT, driver.now),
        Admission::Withhold
    );

    let mut lesson = Lesson::of(driver.now, 9, answered(9));
    driver.controller.learn(0, &lesson, WAIT, driver.now);
    assert_eq!(driver.controller.suspended_scopes(), 1);
    lesson.is_probe = true;
    driver.controller.learn(0, &lesson, WAIT, driver.now);
    assert_eq!(driver.controller.suspended_scopes(), 0);
}

#[test]
fn a_probe_that_hangs_is_followed_by_another() {
    let mut driver = Driver::new();
    driver.fail_until_suspended(|_| 0);
    let is_probe = |waits: &u32| {
        let now = driver.now + WAIT * *waits;
        driver.controller.admit(0, WAIT, now) == Admission::Probe
    };
    let probes: Vec<_> = (0..40).filter(is_probe).collect();
    assert_eq!(probes, [1, 3, 6, 12, 24, 36]);
}

#[test]
fn the_limit_rises_while_bodies_are_quick_and_halves_while_all_are_slow() {
    let mut driver = Driver::new();
    let limits = [100, 100, 900, 900].map(|took| driver.bodies(took, true));
    assert_eq!(limits, [97, 146, 73, 36]);
}

#[test]
fn a_backend_that_is_slower_for_good_gets_its_limit_back() {
    let mut driver = Driver::new();
    driver.bodies(10, true);
    let limits = Vec::from_iter((0..40).map(|_| driver.bodies(600, true)));
    assert!(
        limits.contains(&2) && limits[39] > FIRST_LIMIT,
        "{limits:?}"
    );
}

#[test]
fn healthy_batches_bring_a_low_limit_back_to_the_first() {
    let mut driver = Driver::new();
    let limits = [10, 900, 900, 900].map(|took| driver.bodies(took, true));
    assert!(limits[3] < FIRST_LIMIT / 4, "{limits:?}");
    (0..100).for_each(|_| driver.batch(0, 10, 10, answered(10)));
    assert_eq!(driver.controller.limit(0), FIRST_LIMIT);
}

#[test]
fn instant_errors_are_not_a_bodys_time() {
    let mut driver = Driver::new();
    driver.bodies(400, true);
    driver.bodies(0, false);
    assert_eq!(driver.conditions(0).patience(false), ms(800));
}
