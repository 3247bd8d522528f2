//! `max_requests_per_second`, `retry_after` and `split_if`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::{Settings, request_collapser, stats};
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::api::ms;

#[derive(Clone, Debug, PartialEq)]
enum Error {
    Wait(u64),
    BadKey,
    Down,
    Late,
}

fn pause(error: &Error) -> Option<Duration> {
    match error {
        Error::Wait(pause_ms) => Some(ms(*pause_ms)),
        _ => None,
    }
}

/// Each request takes 10 ms. A batch fails if it has an `x`, and has no row for a digit.
struct Service {
    started: Instant,
    /// The errors of the first batches. `None` is a batch that goes as usual.
    errors: Vec<Option<Error>>,
    /// Such as `102 abc` for a batch at 102 ms, and `204 body a`.
    log: Mutex<Vec<String>>,
}

impl Service {
    fn new(errors: &[Option<Error>]) -> Arc<Self> {
        Arc::new(Self {
            started: Instant::now(),
            errors: errors.to_vec(),
            log: Mutex::default(),
        })
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().join(", ")
    }

    async fn request(&self, what: String) -> usize {
        let line = format!("{} {what}", self.started.elapsed().as_millis());
        self.log.lock().unwrap().push(line);
        let number = self.log.lock().unwrap().len() - 1;
        sleep(ms(10)).await;
        number
    }

    async fn one(&self, key: char) -> Result<char, Error> {
        self.request(format!("body {key}")).await;
        if key == 'x' {
            Err(Error::BadKey)
        } else {
            Ok(key)
        }
    }

    async fn many(&self, keys: &[char]) -> Result<Vec<(char, char)>, Error> {
        let number = self.request(String::from_iter(keys)).await;
        match self.errors.get(number) {
            Some(Some(error)) => Err(error.clone()),
            _ if keys.contains(&'x') => Err(Error::BadKey),
            _ => Ok(keys
                .iter()
                .filter(|key| !key.is_numeric())
                .map(|key| (*key, *key))
                .collect()),
        }
    }
}

macro_rules! collapsed {
    ($($options:tt)*) => {
        #[request_collapser(batch = Service::many, context(service), scope = instance, $($options)*)]
        async fn get(service: &Arc<Service>, key: char) -> Result<char, Error> {
            service.one(key).await
        }

        /// Calls for each of `keys` at once, after `delay_ms`. An error is a `!`.
        #[allow(dead_code)]
        async fn ask(service: &Arc<Service>, delay_ms: u64, keys: &str) -> String {
            sleep(ms(delay_ms)).await;
            let answers = join_all(keys.chars().map(|key| get(service, key))).await;
            answers.into_iter().map(|answer| answer.unwrap_or('!')).collect()
        }
    };
}

#[tokio::test(start_paused = true)]
async fn calls_gather_until_their_turn_for_longer_than_the_wait_and_run_no_body() {
    collapsed!(max_requests_per_second = 1, max_batch_size = 3);
    let s = &Service::new(&[]);
    let answers = tokio::join!(ask(s, 0, "a"), ask(s, 20, "b"), ask(s, 900, "cbde"));
    assert_eq!(answers, ("a".into(), "b".into(), "cbde".into()));
    assert_eq!(s.log(), "0 a, 1020 bcd, 2040 e");
}

#[tokio::test(start_paused = true)]
async fn the_rate_holds_for_all_scopes_together_and_for_lone_calls() {
    collapsed!(max_requests_per_second = 10);
    let started = Instant::now();
    for _ in 0..40 {
        let service = Service::new(&[]);
        assert_eq!(get(&service, 'a').await, Ok('a'));
        assert!(!service.log().contains("body"));
    }
    assert_eq!(started.elapsed(), ms(39 * 102 + 10));
}

#[tokio::test(start_paused = true)]
async fn bodies_give_way_to_batches_for_the_wait_and_then_take_some_turns() {
    collapsed!(max_requests_per_second = 10, max_wait_ms = 300);
    let s = &Service::new(&[]);
    let steady = join_all((1..18).map(|step| ask(s, step * 50, "a")));
    let (absent, _) = tokio::join!(ask(s, 0, "123"), steady);
    assert_eq!(absent, "123");
    let turns =
        "0 123, 102 a, 204 a, 306 a, 408 body 1, 510 a, 612 body 2, 714 a, 816 body 3, 918 a";
    assert_eq!(s.log(), turns);
}

#[tokio::test(start_paused = true)]
async fn a_restart_takes_a_turn_of_its_own_beside_a_limit_on_batches() {
    collapsed!(max_requests_per_second = 10, max_concurrent_batches = 1);
    let s = &Service::new(&[]);
    let (runner, other) = tokio::join!(timeout(ms(5), get(s, 'a')), get(s, 'a'));
    assert_eq!((runner.is_err(), other), (true, Ok('a')));
    assert_eq!(s.log(), "0 a, 102 a");
}

#[tokio::test(start_paused = true)]
async fn under_a_rate_a_batch_function_that_always_fails_still_ends_in_bodies() {
    collapsed!(max_requests_per_second = 10);
    let s = &Service::new(&vec![Some(Error::Down); 1000]);
    assert_eq!(ask(s, 0, "abcdefgh").await, "abcdefgh");
    assert!(s.started.elapsed() < ms(4000), "{}", s.log());
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_reaches_the_batches_that_wait() {
    collapsed!(name = "new_rate", max_batch_size = 1);
    let s = &Service::new(&[]);
    Settings::new()
        .max_requests_per_second(1)
        .apply_to("new_rate")
        .unwrap();
    tokio::join!(ask(s, 0, "abcd"), async {
        sleep(ms(200)).await;
        Settings::new()
            .max_requests_per_second(10)
            .apply_to("new_rate")
            .unwrap();
        sleep(ms(150)).await;
        Settings::new().apply_to("new_rate").unwrap();
    });
    assert_eq!(s.log(), "0 a, 200 b, 302 c, 350 d");
}

#[tokio::test(start_paused = true)]
async fn verify_and_single_flight_keep_to_the_rate() {
    collapsed!(max_requests_per_second = 10, verify = 1);
    let s = &Service::new(&[]);
    assert_eq!(ask(s, 0, "ab").await, "ab");
    assert_eq!(s.log(), "0 ab");

    #[request_collapser(single_flight, context(service), max_requests_per_second = 10)]
    async fn one(service: &Service, key: char) -> Result<char, Error> {
        service.one(key).await
    }

    let s = &Service::new(&[]);
    let after = async |delay_ms, key| {
        sleep(ms(delay_ms)).await;
        one(s, key).await
    };
    let answers = tokio::try_join!(after(0, 'a'), after(5, 'b'), after(50, 'b'));
    assert_eq!(answers, Ok(('a', 'b', 'b')));
    assert_eq!(s.log(), "0 body a, 102 body b");
}

#[tokio::test(start_paused = true)]
async fn refused_batches_go_again_as_one_after_the_pause_and_other_scopes_go_on() {
    collapsed!(retry_after = pause, name = "refused");
    let refusal = Some(Error::Wait(2000));
    let (s, other) = (
        &Service::new(&[refusal.clone(), refusal]),
        &Service::new(&[]),
    );
    let answers = tokio::join!(
        ask(s, 0, "aab"),
        ask(s, 5, "c"),
        ask(s, 900, "d"),
        ask(other, 900, "e")
    );
    assert_eq!(answers, ("aab".into(), "c".into(), "d".into(), "e".into()));
    assert_eq!(s.log(), "0 ab, 6 c, 2016 abcd");
    assert_eq!(other.log(), "900 e");
    let stats = stats::function("refused").unwrap();
    assert_eq!(
        (stats.calls, stats.merged_calls, stats.fallbacks.total()),
        (6, 1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_its_callers() {
    collapsed!(retry_after = pause, spawn);
    let s = &Service::new(&[Some(Error::Wait(2000))]);
    assert!(timeout(ms(50), get(s, 'a')).await.is_err());
    assert_eq!(ask(s, 100, "b").await, "b");
    assert_eq!(s.log(), "0 a, 2010 b");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_join_again_is_send_with_a_borrowed_key_and_any_error() {
    #[request_collapser(
        batch = async |texts| Ok::<_, Error>(texts), positional, retry_after = pause, request_cache
    )]
    async fn echo(text: &str) -> Result<String, Box<dyn std::error::Error>> {
        Err(format!("{text} fell back").into())
    }

    let task = tokio::spawn(async { echo("a").await.unwrap() });
    assert_eq!(task.await.unwrap(), "a");
}

#[tokio::test(start_paused = true)]
async fn after_five_tries_the_error_is_like_any_other() {
    let refusals = vec![Some(Error::Wait(90)); 5];
    let tries = "0 a, 100 a, 200 a, 300 a, 400 a";
    {
        collapsed!(retry_after = pause);
        let s = &Service::new(&refusals);
        assert_eq!(ask(s, 0, "aa").await, "aa");
        assert_eq!(s.log(), format!("{tries}, 500 body a"));
    }
    collapsed!(retry_after = pause, on_error = Error::clone);
    let s = &Service::new(&refusals);
    assert_eq!(get(s, 'a').await, Err(Error::Wait(90)));
    assert_eq!(s.log(), tries);
}

#[tokio::test(start_paused = true)]
async fn on_timeout_bounds_the_wait_for_a_turn_and_for_all_tries() {
    {
        collapsed!(max_requests_per_second = 1, on_timeout = || Error::Late);
        let s = &Service::new(&[]);
        assert_eq!(
            (get(s, 'a').await, get(s, 'b').await),
            (Ok('a'), Err(Error::Late))
        );
        assert_eq!((s.started.elapsed(), s.log()), (ms(510), "0 a".into()));
    }
    collapsed!(retry_after = pause, on_timeout = || Error::Late);
    let s = &Service::new(&vec![Some(Error::Wait(290)); 5]);
    assert_eq!(get(s, 'a').await, Err(Error::Late));
    assert_eq!(
        (s.started.elapsed(), s.log()),
        (ms(500), "0 a, 300 a".into())
    );
}

#[tokio::test(start_paused = true)]
async fn split_if_keeps_an_error_to_its_key_and_runs_no_body() {
    collapsed!(
        on_error = Error::clone,
        split_if = |error| *error == Error::BadKey
    );
    let s = &Service::new(&[]);
    assert_eq!(ask(s, 0, "abxcx").await, "ab!c!");
    assert_eq!(s.log(), "0 abxc, 10 ab, 10 xc, 20 x, 20 c");

    let s = &Service::new(&[Some(Error::Down)]);
    assert_eq!(ask(s, 0, "abx").await, "!!!");
    assert_eq!(s.log(), "0 abx");

    // The bad key's caller leaves, and the error must not go to the one who is left.
    let s = &Service::new(&[]);
    let (a, _) = tokio::join!(get(s, 'a'), timeout(ms(5), get(s, 'x')));
    assert_eq!(a, Ok('a'));
}

#[tokio::test(start_paused = true)]
async fn errors_that_the_options_handle_never_suspend_batching() {
    collapsed!(
        on_error = Error::clone,
        split_if = |error| *error == Error::BadKey,
        retry_after = pause
    );
    let s = &Service::new(&vec![Some(Error::Wait(1)); 100]);
    for _ in 0..100 {
        assert!(get(s, 'x').await.is_err());
    }
    assert_eq!(ask(s, 0, "ax").await, "a!");
    assert!(!s.log().contains("body"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_half_goes_again_as_it_is() {
    collapsed!(
        on_error = Error::clone,
        split_if = |error| *error == Error::BadKey,
        retry_after = pause
    );
    let s = &Service::new(&[None, Some(Error::Wait(100)), Some(Error::Wait(100))]);
    assert_eq!(ask(s, 0, "ax").await, "a!");
    assert_eq!(s.log().matches("ax").count(), 1);
    assert_eq!(s.log().matches("120 ").count(), 2);
}
