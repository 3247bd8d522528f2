//! The machine alone: no runtime, no waker, and a clock that is only a number.

use std::mem;
use std::time::{Duration, Instant};

use super::*;
use crate::config::{Limits, LiveSettings, Settings};
use crate::control::{self, Admission, Conditions};
use crate::observe::Cause;

/// Stands in for the partition. Every call has a key of its own.
struct Driver {
    machine: Machine,
    limits: Limits,
    admission: Admission,
    start: Instant,
    now: Instant,
    effects: Effects,
    next_key: KeyIndex,
}

impl Driver {
    fn new(settings: Settings) -> Self {
        let start = Instant::now();
        Self {
            machine: Machine::new(false, false),
            limits: LiveSettings::new(&settings).limits(),
            admission: Admission::Send,
            start,
            now: start,
            effects: Effects::default(),
            next_key: 0,
        }
    }

    /// Batch 0 with this many callers, which caller 0 has sent and the backend has not answered.
    fn running(callers: u32) -> Self {
        let mut driver = Self::new(Settings::new());
        (0..callers).for_each(|_| _ = driver.call());
        assert_eq!(driver.settle(0, 0), Step::Start(1, None));
        assert_eq!(driver.pause(1), Step::WaitAsRunner);
        driver.take();
        driver
    }

    fn ms(&self, millis: u64) -> Instant {
        self.start + Duration::from_millis(millis)
    }

    fn at(&mut self, millis: u64) -> &mut Self {
        self.now = self.ms(millis);
        self
    }

    fn call(&mut self) -> (BatchId, Arrival) {
        let Self {
            machine,
            now,
            effects,
            ..
        } = self;
        let suitable = machine.suitable_batch(0, self.admission, *now, effects);
        let id = suitable.unwrap_or_else(|| {
            self.next_key = 0;
            machine.open(self.limits, self.admission, 0, *now)
        });
        let (caller, needs_greeting) = machine.join(id, self.next_key, 0);
        self.next_key += 1;
        match needs_greeting {
            true => (id, machine.greet(id, caller, *now, effects)),
            false => (id, Arrival::Wait),
        }
    }

    fn poll(&mut self, id: BatchId, caller: CallerId) -> Step {
        self.machine
            .poll(id, caller, false, self.now, &mut self.effects)
    }

    /// The caller's first step that is not a yield.
    fn settle(&mut self, id: BatchId, caller: CallerId) -> Step {
        let mut steps = (0..3).map(|_| self.poll(id, caller));
        steps
            .find(|step| *step != Step::Yield)
            .expect("it yields for ever")
    }

    fn pause(&mut self, attempt: AttemptId) -> Step {
        self.machine
            .pause(0, 0, attempt, self.now, &mut self.effects)
    }

    /// There is no slot for the caller.
    fn refuse(&mut self, id: BatchId, caller: CallerId) -> Step {
        self.machine
            .refused(id, caller, 1, self.now, &mut self.effects)
    }

    /// The ending of the attempt that the controller was last told of.
    fn lesson(&mut self) -> Option<control::Ending> {
        self.effects.lesson.take().map(|lesson| lesson.ending)
    }

    fn suspend(&mut self, is_suspended: bool) {
        self.admission = match is_suspended {
            true => Admission::Withhold,
            false => Admission::Send,
        };
        let conditions = Conditions {
            is_suspended,
            ..Conditions::default()
        };
        self.machine
            .set_conditions(conditions, self.now, &mut self.effects);
    }

    fn leave(&mut self, id: BatchId, caller: CallerId) {
        self.machine.leave(id, caller, self.now, &mut self.effects);
    }

    fn ring(&mut self, id: BatchId) {
        self.machine
            .alarm_rang(id, false, self.now, &mut self.effects);
    }

    fn wake_runner(&mut self) {
        self.machine.backend_woke(0, self.now, &mut self.effects);
    }

    fn reply(&mut self, id: BatchId) {
        self.machine.replied(id, 0, self.now, &mut self.effects);
    }

    /// The effects since this was last called.
    fn take(&mut self) -> Vec<Effect> {
        mem::take(&mut self.effects).list.into_vec()
    }

    #[track_caller]
    fn expect(&mut self, effect: Effect) {
        let effects = self.take();
        assert!(
            effects.contains(&effect),
            "{effect:?} is not in {effects:?}"
        );
    }

    /// Lets the runner of batch 0 ignore a wake until it is judged to have stalled.
    fn stall(&mut self) {
        self.at(1).wake_runner();
        self.at(16).ring(0);
        let Some(Effect::CheckStall(_, suspicion)) = self.take().into_iter().nth(1) else {
            panic!("the runner is not suspected");
        };
        self.machine
            .judge(0, suspicion, false, self.now, &mut self.effects);
        self.expect(Effect::WakeAll(0, WakeOrder::YoungestFirst));
    }
}

/// Why the caller may run the body, and how many slots must be free for it to go.
#[track_caller]
fn terms(step: Step) -> (Cause, usize) {
    match step {
        Step::TryBody(release) => (release.cause, release.room),
        _ => panic!("{step:?} is no release"),
    }
}

#[test]
fn a_lone_call_yields_once_and_sets_no_alarm_until_it_waits_for_the_backend() {
    let mut driver = Driver::new(Settings::new());
    assert_eq!(driver.call(), (0, Arrival::Yield));
    assert_eq!(driver.poll(0, 0), Step::Start(1, None));
    assert_eq!(driver.take(), [Effect::Seal(0), Effect::Unlist(0)]);

    driver.pause(1);
    assert_eq!(driver.take(), [Effect::SetAlarm(0, driver.ms(500))]);
    driver.reply(0);
    assert_eq!(driver.effects.tally.unwrap().calls, 1);
    assert!(driver.machine.is_empty());
}

#[test]
fn behind_a_running_batch_the_next_leaves_after_a_period() {
    let mut driver = Driver::running(1);
    assert_eq!(driver.at(10).call(), (1, Arrival::Wait));
    driver.expect(Effect::SetAlarm(1, driver.ms(11)));
    driver.call();
    assert_eq!(driver.poll(1, 0), Step::Wait);

    driver.at(11).ring(1);
    driver.expect(Effect::Wake(1, 1));
    assert_eq!(driver.poll(1, 1), Step::Start(1, None));
}

#[test]
fn the_period_ends_when_the_running_batch_does() {
    let mut driver = Driver::running(1);
    driver.call();
    driver.reply(0);
    driver.expect(Effect::Wake(1, 0));
    assert_eq!(driver.settle(1, 0), Step::Start(1, None));
}

#[test]
fn a_full_batch_leaves_at_once() {
    let mut driver = Driver::new(Settings::new().max_batch_size(2).window_ms(50));
    assert_eq!(
        [driver.call(), driver.call()],
        [(0, Arrival::Wait), (0, Arrival::Poll)]
    );
    assert_eq!(driver.call().0, 1);
    assert_eq!(driver.poll(0, 1), Step::Start(1, None));
}

#[test]
fn a_dropped_runner_is_replaced_twice_and_then_the_callers_are_released() {
    let mut driver = Driver::running(4);
    driver.leave(0, 0);
    driver.expect(Effect::Wake(0, 3));
    assert_eq!(driver.settle(0, 3), Step::Start(2, Some([1, 2, 3].into())));
    driver.leave(0, 3);
    assert_eq!(driver.settle(0, 2), Step::Start(3, Some([1, 2].into())));
    driver.leave(0, 2);
    driver.expect(Effect::Report(0, Trouble::Abandoned));
    assert_eq!(terms(driver.poll(0, 1)), (Cause::Abandoned, 1));
}

#[test]
fn a_stalled_runner_is_replaced() {
    let mut driver = Driver::running(2);
    driver.stall();
    assert_eq!(driver.settle(0, 1), Step::Start(2, None));
    assert_eq!(driver.poll(0, 0), Step::Wait);
}

#[test]
fn a_runner_that_was_only_busy_comes_back_before_it_is_replaced() {
    let mut driver = Driver::running(2);
    driver.stall();
    assert_eq!(driver.poll(0, 1), Step::Yield);
    assert_eq!(driver.poll(0, 0), Step::Resume(1));
    assert_eq!(driver.poll(0, 1), Step::Wait);
}

#[test]
fn the_runner_of_a_late_batch_leaves_only_if_there_are_slots_for_all() {
    let mut driver = Driver::running(3);
    driver.at(500).ring(0);
    driver.expect(Effect::WakeAll(0, WakeOrder::OldestAfter(Some(0))));
    assert_eq!(terms(driver.poll(0, 0)), (Cause::Timeout, 3));
    assert_eq!(terms(driver.poll(0, 1)), (Cause::Timeout, 1));
}

#[test]
fn a_late_batch_runs_on_for_callers_with_no_slot() {
    let mut driver = Driver::running(2);
    driver.at(500).ring(0);
    driver.poll(0, 0);
    assert_eq!(
        [driver.refuse(0, 0), driver.refuse(0, 1)],
        [Step::WaitAsRunner, Step::Wait]
    );
    driver.at(700).wake_runner();
    assert_eq!(driver.poll(0, 0), Step::Resume(1));
    driver.reply(0);
    let (answered, unanswered) = (2, 0);
    assert_eq!(
        driver.lesson(),
        Some(control::Ending::Replied {
            answered,
            unanswered
        })
    );
}

#[test]
fn a_wake_that_the_runner_passed_over_in_the_hope_of_a_slot_is_not_lost() {
    let mut driver = Driver::running(2);
    driver.at(500).ring(0);
    driver.poll(0, 1);
    driver.at(510).wake_runner();
    terms(driver.poll(0, 0));
    driver.refuse(0, 1);
    assert_eq!(driver.refuse(0, 0), Step::Yield);
    assert_eq!(driver.poll(0, 0), Step::Resume(1));
}

#[test]
fn a_hung_batch_is_sent_again_with_more_patience() {
    let mut driver = Driver::running(1);
    driver.at(500).ring(0);
    driver.poll(0, 0);
    driver.refuse(0, 0);
    driver.at(502).ring(0);
    driver.expect(Effect::SetAlarm(0, driver.ms(1000)));

    driver.at(1000).ring(0);
    assert_eq!(driver.lesson(), Some(control::Ending::Dropped));
    terms(driver.poll(0, 0));
    assert_eq!(driver.refuse(0, 0), Step::Start(2, None));
    driver.pause(2);
    driver.expect(Effect::SetAlarm(0, driver.ms(3000)));
}

#[test]
fn a_failed_batch_is_halved_only_for_callers_with_no_slot() {
    let mut driver = Driver::running(5);
    driver
        .machine
        .failed(0, 1, Cause::Error, driver.now, &mut driver.effects);
    assert_eq!(terms(driver.poll(0, 0)), (Cause::Error, 1));
    driver.leave(0, 0);
    assert_eq!(driver.refuse(0, 1), Step::Collect);
    let moves = vec![(0, 0), (0, 0), (0, 1), (1, 0), (1, 1)];
    assert_eq!(
        driver.effects.ending.take().unwrap().0,
        Ending::Split([1, 2], moves)
    );

    for (half, keys) in [(1, [1, 2]), (2, [3, 4])] {
        terms(driver.poll(half, 0));
        assert_eq!(driver.refuse(half, 0), Step::Start(1, Some(keys.into())));
    }
    assert_eq!(driver.machine.waiting(), 4);
}

#[test]
fn a_batch_is_not_late_while_no_body_would_beat_it() {
    let mut driver = Driver::running(2);
    let conditions = Conditions {
        is_patient: true,
        body_time: Duration::from_millis(600),
        ..Conditions::default()
    };
    driver
        .machine
        .set_conditions(conditions, driver.now, &mut driver.effects);
    driver.at(500).ring(0);
    assert_eq!(driver.poll(0, 1), Step::Wait);
    driver.at(1200).ring(0);
    assert_eq!(terms(driver.poll(0, 1)), (Cause::Timeout, 1));
}

#[test]
fn whoever_joins_a_withheld_batch_asks_for_a_slot_even_if_it_is_due() {
    let mut driver = Driver::new(Settings::new());
    driver.suspend(true);
    for caller in 0..3 {
        driver.call();
        driver.refuse(0, caller);
    }
    driver.suspend(false);
    driver.expect(Effect::Wake(0, 2));
    driver.suspend(true);
    assert_eq!(driver.call(), (0, Arrival::Poll));
}

#[test]
fn a_probe_is_reported_even_if_its_caller_leaves_before_it_is_sent() {
    let mut driver = Driver::new(Settings::new());
    driver.admission = Admission::Probe;
    driver.call();
    driver.leave(0, 0);
    assert!(driver.effects.lesson.is_some_and(|lesson| lesson.is_probe));
}

#[test]
fn a_replaced_attempt_cannot_fail_its_successor() {
    let mut driver = Driver::running(2);
    driver.stall();
    driver.settle(0, 1);
    driver
        .machine
        .failed(0, 1, Cause::Error, driver.now, &mut driver.effects);
    assert_eq!(driver.poll(0, 1), Step::Resume(2));
}

#[test]
fn bodies_in_place_of_a_small_batch_count_as_in_flight_until_the_deadline() {
    let mut driver = Driver::new(Settings::new().min_batch_size(2));
    driver.call();
    assert_eq!(
        driver.poll(0, 0),
        Step::RunBody(Some(Want {
            key: 0,
            has_company: false
        }))
    );
    assert!(
        !driver
            .take()
            .iter()
            .any(|it| matches!(it, Effect::SetAlarm(..)))
    );

    assert_eq!(driver.call(), (1, Arrival::Wait));
    driver.expect(Effect::SetAlarm(0, driver.ms(500)));
    driver.leave(1, 0);
    driver.at(500).ring(0);
    assert_eq!(driver.call(), (1, Arrival::Yield));
}
