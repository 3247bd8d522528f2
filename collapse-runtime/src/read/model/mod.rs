//! The engine's races, explored by loom. Only the lock, the clock and the scheduler are replaced.
//!
//! No timer fires unless a model advances the clock, so no time-out can cover for a lost wake.

mod world;

use std::time::Duration;

use self::world::{RanBody, Task, World, check, spawn};
use crate::Settings;
use crate::rt::{advance, pending_timers};

const WATCH: Duration = Duration::from_millis(15);

/// Keys 1 and 2 in one batch that the backend holds: the runner, and the caller that only waits.
fn running_batch(world: &World) -> (Task, Task) {
    world.hold();
    let (mut runner, waiter) = (world.call(0, 1), world.call(0, 2));
    runner.settle();
    assert_eq!(world.batches(), [[1, 2]]);
    (runner, waiter)
}

#[test]
fn join_against_dispatch_is_fresh() {
    check(Settings::new(), |world| {
        let first = world.call(0, 1);
        let first = spawn(|| first.finish());
        world.write();
        assert_eq!(world.call(0, 1).finish(), Ok((1, 1)));
        assert_eq!(first.join().unwrap().unwrap().0, 1);
        assert!(world.batches().iter().all(|keys| keys == &[1]));
    });
}

#[test]
fn join_against_dispatch_sends_each_key_once() {
    check(Settings::new().max_batch_size(2), |world| {
        let first = world.call(0, 1);
        let first = spawn(|| first.finish());
        assert_eq!(world.call(0, 2).finish(), Ok((2, 0)));
        assert_eq!(first.join().unwrap(), Ok((1, 0)));
        assert_eq!(world.batches().concat(), [1, 2]);
    });
}

#[test]
fn join_against_the_only_caller_leaving() {
    check(Settings::new(), |world| {
        let first = world.call(0, 1);
        let leaving = spawn(|| drop(first));
        assert_eq!(world.call(0, 2).finish(), Ok((2, 0)));
        leaving.join().unwrap();
        assert_eq!(world.batches().len(), 1);
    });
}

#[test]
fn waiter_drop_against_completion() {
    check(Settings::new(), |world| {
        let (runner, waiter) = running_batch(world);
        let leaving = spawn(|| drop(waiter));
        world.release();
        assert_eq!(runner.finish(), Ok((1, 0)));
        leaving.join().unwrap();
        assert_eq!(world.batches(), [[1, 2]]);
    });
}

#[test]
fn runner_drop_against_completion() {
    check(Settings::new(), |world| {
        let (runner, waiter) = running_batch(world);
        let leaving = spawn(|| drop(runner));
        let waiter = spawn(|| waiter.finish());
        world.release();
        assert_eq!(waiter.join().unwrap(), Ok((2, 0)));
        leaving.join().unwrap();
        assert_eq!(world.batches(), [vec![1, 2], vec![2]]);
    });
}

#[test]
fn take_over_against_completion() {
    check(Settings::new(), |world| {
        let (runner, waiter) = running_batch(world);
        world.release();
        advance(WATCH);
        let runner = spawn(|| runner.finish());
        advance(WATCH);
        assert_eq!(waiter.finish(), Ok((2, 0)));
        assert_eq!(runner.join().unwrap(), Ok((1, 0)));
        assert!(world.batches().len() <= 2);
    });
}

#[test]
fn take_over_needs_nothing_from_the_stalled_runner() {
    check(Settings::new(), |world| {
        let (runner, waiter) = running_batch(world);
        let waiter = spawn(|| waiter.finish());
        world.release();
        advance(WATCH);
        advance(WATCH);
        assert_eq!(waiter.join().unwrap(), Ok((2, 0)));
        assert_eq!(runner.finish(), Ok((1, 0)));
        assert_eq!(world.batches(), [[1, 2], [1, 2]]);
    });
}

#[test]
fn deadline_against_completion_answers_the_runner_and_sends_nothing_again() {
    check(Settings::new(), |world| {
        let (runner, waiter) = running_batch(world);
        world.release();
        let runner = spawn(|| runner.finish());
        advance(Duration::from_millis(500));
        let results = (waiter.finish(), runner.join().unwrap());
        assert!(matches!(results, (Ok((2, 0)) | Err(RanBody), Ok((1, 0)))));
        assert_eq!(world.batches(), [[1, 2]]);
    });
}

#[test]
fn timer_firing_against_its_installation_leaves_the_batch_watched() {
    check(Settings::new(), |world| {
        let _first = world.call(0, 1);
        let clock = spawn(|| advance(Duration::from_millis(2)));
        let _second = world.call(0, 2);
        clock.join().unwrap();
        assert_eq!(pending_timers(), 1);
    });
}

#[test]
fn late_drop_against_the_reuse_of_its_batch_id() {
    check(Settings::new().max_batch_size(2), |world| {
        world.hold();
        let (waiter, runner) = (world.call(0, 1), world.call(0, 2));
        let _in_flight = (world.call(0, 3), world.call(0, 4));
        let leaving = spawn(|| drop(waiter));
        world.release();
        assert_eq!(runner.finish(), Ok((2, 0)));
        let newer = (world.call(0, 5), world.call(0, 6));
        leaving.join().unwrap();
        assert_eq!(
            (newer.0.finish(), newer.1.finish()),
            (Ok((5, 0)), Ok((6, 0)))
        );
    });
}

#[test]
fn slot_release_against_a_request_for_it() {
    check(Settings::new().max_concurrent_batches(1), |world| {
        let (first, second) = (world.call(0, 1), world.call(1, 2));
        let first = spawn(|| first.finish());
        assert_eq!(second.finish(), Ok((2, 0)));
        assert_eq!(first.join().unwrap(), Ok((1, 0)));
        assert_eq!(world.most_running(), 1);
    });
}

/// Keys 1 to 5 in a batch that has failed. The first caller has the only slot for a body, and no
/// other has been polled since.
fn failed_batch(world: &World) -> [Task; 5] {
    world.fail_once();
    let mut tasks = [1, 2, 3, 4, 5].map(|key| world.call(0, key));
    tasks[0].settle();
    tasks
}

#[test]
fn split_against_a_caller_leaving() {
    check(Settings::new().max_concurrent_fallbacks(1), |world| {
        let [_in_body, second, third, fourth, fifth] = failed_batch(world);
        let leaving = spawn(|| drop(fifth));
        let (mut second, mut fourth) = (second, fourth);
        second.settle();
        leaving.join().unwrap();
        fourth.settle();
        let sent_again = world.batches().split_off(1).concat();
        assert!(sent_again.is_sorted() && !sent_again.contains(&1));
        assert_eq!((fourth.finish(), third.finish()), (Ok((4, 0)), Ok((3, 0))));
    });
}

#[test]
fn split_against_a_caller_of_the_other_half() {
    check(Settings::new().max_concurrent_fallbacks(1), |world| {
        let [_in_body, second, third, fourth, fifth] = failed_batch(world);
        let fourth = spawn(|| fourth.finish());
        assert_eq!(second.finish(), Ok((2, 0)));
        assert_eq!(fourth.join().unwrap(), Ok((4, 0)));
        assert_eq!((third.finish(), fifth.finish()), (Ok((3, 0)), Ok((5, 0))));
        assert_eq!(world.batches().len(), 3);
    });
}

#[test]
fn a_late_answer_against_a_caller_queueing_for_a_slot() {
    check(Settings::new().max_concurrent_fallbacks(1), |world| {
        world.hold();
        let [mut runner, mut first, second] = [1, 2, 3].map(|key| world.call(0, key));
        runner.settle();
        advance(Duration::from_millis(500));
        runner.settle();
        first.settle();
        let second = spawn(|| second.finish());
        world.release();
        assert_eq!(runner.finish(), Ok((1, 0)));
        assert_eq!(second.join().unwrap(), Ok((3, 0)));
        assert_eq!(first.finish(), Err(RanBody));
        assert_eq!(world.batches(), [[1, 2, 3]]);
    });
}

/// Keys 1 to 3 in an open batch. The last two calls are in its buffer, where the next calls go too.
fn buffering_batch(world: &World) -> [Task; 4] {
    world.expect_many_calls();
    let tasks = [1, 2, 2, 3].map(|key| world.call(0, key));
    assert_eq!(tasks[3].next_buffered_id(), 4);
    tasks
}

#[test]
fn buffering_against_dispatch_is_fresh() {
    check(Settings::new(), |world| {
        let [first, second, _same, third] = buffering_batch(world);
        let first = spawn(|| first.finish());
        world.write();
        assert_eq!(world.call(0, 3).finish().unwrap(), (3, 1));
        let earlier = [first.join().unwrap(), second.finish(), third.finish()];
        assert_eq!(earlier.map(|answer| answer.unwrap().0), [1, 2, 3]);
        assert_eq!(world.batches()[0], [1, 2, 3]);
    });
}

#[test]
fn buffering_on_two_threads_sends_each_key_once() {
    check(Settings::new(), |world| {
        let [first, _second, _same, _third] = buffering_batch(world);
        let other = world.clone();
        let other = spawn(move || [5, 6].map(|key| other.call(0, key)));
        let own = [4, 6].map(|key| world.call(0, key));
        let tasks = own.into_iter().chain(other.join().unwrap());
        assert_eq!(first.finish(), Ok((1, 0)));
        let keys = Vec::from_iter(tasks.map(|task| task.finish().unwrap().0));
        assert_eq!(keys, [4, 6, 5, 6]);
        assert!(matches!(
            world.batches().concat()[..],
            [1, 2, 3, 4, 5, 6] | [1, 2, 3, 5, 4, 6] | [1, 2, 3, 4, 6, 5] | [1, 2, 3, 5, 6, 4]
        ));
    });
}

#[test]
fn a_merge_against_a_buffered_caller_leaving() {
    check(Settings::new(), |world| {
        let [first, second, _same, third] = buffering_batch(world);
        let leaving = spawn(|| drop(third));
        assert_eq!((first.finish(), second.finish()), (Ok((1, 0)), Ok((2, 0))));
        leaving.join().unwrap();
        assert_eq!(world.batches().len(), 1);
    });
}

#[test]
fn a_merge_against_a_needless_poll_loses_no_wake() {
    check(Settings::new(), |world| {
        let [first, _second, _same, mut third] = buffering_batch(world);
        let first = spawn(|| first.finish());
        third.poll();
        assert_eq!(third.finish(), Ok((3, 0)));
        assert_eq!(first.join().unwrap(), Ok((1, 0)));
        assert_eq!(world.batches(), [[1, 2, 3]]);
    });
}
