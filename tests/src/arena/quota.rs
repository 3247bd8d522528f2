//! A service with a quota, and a steady load on it. It has no pool, so it is a model of its own.
//!
//! The service takes 50 ids a request and 10 requests a second, and refuses any more with a pause of
//! a second. A bad id fails any request that holds it.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::request_collapser;
use futures::future::join_all;
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};

use crate::backend::ms;

const REQUESTS_A_SECOND: u32 = 10;
const LATENCY: Duration = ms(20);
const CALLS_A_SECOND: u64 = 300;

/// The options that the function has.
#[derive(Clone, Copy, Debug, Default)]
pub enum Client {
    #[default]
    Direct,
    /// `max_requests_per_second`
    Paced,
    /// `retry_after`
    Retrying,
    /// `retry_after`, `on_error` and `split_if`
    RetryingAndSplitting,
    /// All of those.
    Careful,
}

#[derive(Clone, Debug, Default)]
pub struct Quota {
    pub client: Client,
    /// Call `n` asks for id `n`, at 300 calls a second.
    pub calls: u64,
    pub bad_id: Option<u64>,
    /// The calls are spread over this many more scopes than one, which share the quota.
    pub other_scopes: u64,
    /// Every request fails in this span of milliseconds.
    pub outage: Range<u64>,
}

#[derive(Debug)]
pub struct QuotaRecord {
    pub requests: u32,
    pub over_quota: u32,
    /// The ids of the calls that got an error.
    pub failed: Vec<u64>,
    /// For each call: when it began, and when it returned.
    pub times_ms: Vec<Range<u64>>,
}

impl QuotaRecord {
    pub fn ended_ms(&self) -> u64 {
        self.times_ms.iter().map(|time| time.end).max().unwrap_or(0)
    }

    /// Of the calls that began at `from_ms` or later.
    pub fn longest_wait_ms(&self, from_ms: u64) -> u64 {
        let later = self.times_ms.iter().filter(|time| time.start >= from_ms);
        later.map(|time| time.end - time.start).max().unwrap_or(0)
    }
}

impl Quota {
    /// # Panics
    ///
    /// If a call gets another's answer.
    pub fn run(self) -> QuotaRecord {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let service = Arc::new(Service {
                quota: self,
                start: Instant::now(),
                meter: Mutex::default(),
            });
            let spawn = |id| tokio::spawn(Arc::clone(&service).call(id));
            let calls = join_all((0..service.quota.calls).map(spawn)).await;
            let (are_ok, times_ms): (Vec<_>, _) = calls.into_iter().map(Result::unwrap).unzip();
            let meter = service.meter.lock().unwrap();
            QuotaRecord {
                requests: meter.requests,
                over_quota: meter.over_quota,
                failed: Vec::from_iter((0..service.quota.calls).filter(|id| !are_ok[*id as usize])),
                times_ms,
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Error {
    OverQuota,
    BadId,
    Down,
}

fn pause(error: &Error) -> Option<Duration> {
    (*error == Error::OverQuota).then_some(ms(1000))
}

struct Service {
    quota: Quota,
    start: Instant,
    meter: Mutex<Meter>,
}

#[derive(Default)]
struct Meter {
    requests: u32,
    over_quota: u32,
    second_began: u64,
    this_second: u32,
}

macro_rules! functions {
    ($($function:ident($($options:tt)*);)*) => {$(
        #[request_collapser(batch = "many", key = id, positional, max_batch_size = 50, $($options)*)]
        async fn $function(&self, scope: u64, id: u64) -> Result<u64, Error> {
            Ok(self.many(scope, &[id]).await?[0])
        }
    )*};
}

impl Service {
    functions! {
        paced(max_requests_per_second = 10);
        retrying(retry_after = pause);
        splitting(retry_after = pause, on_error = Error::clone, split_if = |it| *it == Error::BadId);
        careful(
            max_requests_per_second = 10, retry_after = pause,
            on_error = Error::clone, split_if = |it| *it == Error::BadId
        );
    }

    /// Whether it succeeded, and when it began and returned.
    async fn call(self: Arc<Self>, id: u64) -> (bool, Range<u64>) {
        sleep(ms(id * 100 / CALLS_A_SECOND * 10)).await;
        let (began, scope) = (self.now(), id % (self.quota.other_scopes + 1));
        let answer = match self.quota.client {
            Client::Direct => self.many(scope, &[id]).await.map(|ids| ids[0]),
            Client::Paced => self.paced(scope, id).await,
            Client::Retrying => self.retrying(scope, id).await,
            Client::RetryingAndSplitting => self.splitting(scope, id).await,
            Client::Careful => self.careful(scope, id).await,
        };
        assert!(answer.is_err() || answer == Ok(id));
        (answer.is_ok(), began..self.now())
    }

    async fn many(&self, _scope: u64, ids: &[u64]) -> Result<Vec<u64>, Error> {
        if !self.is_within_quota() {
            sleep(ms(1)).await;
            return Err(Error::OverQuota);
        }
        sleep(LATENCY).await;
        if self.quota.outage.contains(&self.now()) {
            Err(Error::Down)
        } else if ids.len() > 50 || self.quota.bad_id.is_some_and(|bad| ids.contains(&bad)) {
            Err(Error::BadId)
        } else {
            Ok(ids.to_vec())
        }
    }

    fn is_within_quota(&self) -> bool {
        let (mut meter, now) = (self.meter.lock().unwrap(), self.now());
        if now >= meter.second_began + 1000 {
            (meter.second_began, meter.this_second) = (now, 0);
        }
        meter.requests += 1;
        meter.this_second += 1;
        meter.over_quota += u32::from(meter.this_second > REQUESTS_A_SECOND);
        meter.this_second <= REQUESTS_A_SECOND
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}
