//! Makes a scenario's calls, each in a task of its own, and checks every answer.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::stats;
use fastrand::Rng;
use futures::future::join_all;
use tokio::runtime::Builder;
use tokio::time::{sleep, sleep_until, timeout};

use super::backend::{Backend, Error};
use super::functions::first_function;
use super::record::{Call, Fate, Record, Sample};
use super::scenario::{Fault, Load, Scenario};

/// The load outlasts the measured time by up to this much, until the measured calls are answered,
/// so that they do not have an idle backend to themselves.
const OVERRUN_MS: u64 = 5000;

/// A caller that still waits this long after the load has stopped is taken to hang.
const DRAIN_MS: u64 = 3_600_000;

/// A longer backlog is left unserved: it is plain from the figures, and costs much to work off.
const MOST_TO_DRAIN: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Direct,
    Attribute,
}

/// Runs the scenarios side by side on one new runtime, each with a backend of its own.
pub fn run(scenarios: &[Scenario], mode: Mode) -> Vec<Record> {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let runs = scenarios.iter().map(|scenario| run_one(scenario, mode));
    runtime.block_on(join_all(runs))
}

async fn run_one(scenario: &Scenario, mode: Mode) -> Record {
    let run = Arc::new(Run {
        backend: Arc::new(Backend::new(scenario.clone())),
        mode,
        rng: Mutex::new(Rng::with_seed(scenario.seed)),
        record: Mutex::default(),
        waiting: AtomicUsize::new(0),
        is_stopped: AtomicBool::new(false),
    });
    match scenario.load {
        Load::Rate(rate) => drop(tokio::spawn(Arc::clone(&run).arrive(rate))),
        Load::Clients(clients) => {
            (0..clients).for_each(|_| drop(tokio::spawn(Arc::clone(&run).call_in_a_loop())));
        }
        Load::Burst(calls) => (0..calls).for_each(|_| run.spawn_call()),
    }
    for second in 1..=scenario.seconds {
        sleep_until(run.backend.instant(second * 1000)).await;
        run.sample();
    }
    let are_measured_calls_over = || {
        let record = run.record.lock().unwrap();
        let mut measured = record.begun_in(0..scenario.end()).iter().rev();
        measured.all(|call| call.fate != Fate::Waiting)
    };
    wait_for(OVERRUN_MS, are_measured_calls_over).await;
    run.is_stopped.store(true, Relaxed);
    run.backend.release_hung_writes();
    sleep(Duration::from_millis(1)).await;
    let is_drained = run.waiting.load(Relaxed) <= MOST_TO_DRAIN;
    if is_drained {
        wait_for(DRAIN_MS, || run.waiting.load(Relaxed) == 0).await;
    }
    let record = run.record.lock().unwrap().clone();
    Record {
        is_drained,
        written_twice: run.backend.items_written_twice(),
        ..record
    }
}

async fn wait_for(at_most_ms: u64, is_so: impl Fn() -> bool) {
    const STEP_MS: u64 = 100;
    for _ in (0..at_most_ms / STEP_MS).take_while(|_| !is_so()) {
        sleep(Duration::from_millis(STEP_MS)).await;
    }
}

struct Run {
    backend: Arc<Backend>,
    mode: Mode,
    /// Chooses what each caller asks for, and how patient it is.
    rng: Mutex<Rng>,
    record: Mutex<Record>,
    waiting: AtomicUsize,
    is_stopped: AtomicBool,
}

/// What one caller does.
struct Caller {
    scope: u32,
    request: Request,
    hangs_up_ms: Option<u64>,
    tries: u32,
}

#[derive(Clone, Copy)]
enum Request {
    Read { function: usize, key: u64 },
    Write { function: usize },
}

impl Caller {
    fn draw(rng: &mut Rng, scenario: &Scenario, new_key: u64) -> Self {
        let happens = |rng: &mut Rng, share: f64| share > 0.0 && rng.f64() < share;
        let key = scenario.keys.map_or(new_key, |keys| rng.u64(..keys));
        let hangs_up_ms = happens(rng, scenario.impatient).then(|| rng.u64(..scenario.query_ms));
        let scope = match scenario.scopes {
            1 => 0,
            // About Zipf's law.
            scopes if scenario.is_skewed => f64::from(scopes + 1).powf(rng.f64()) as u32 - 1,
            scopes => rng.u32(..scopes),
        };
        let function = match scenario.readers + scenario.writers {
            1 => 0,
            functions => rng.usize(..functions),
        };
        let request = match function.checked_sub(scenario.readers) {
            None => Request::Read { function, key },
            Some(function) => Request::Write { function },
        };
        let is_persistent = happens(rng, scenario.persistent);
        Self {
            scope,
            request,
            hangs_up_ms,
            tries: if is_persistent { Scenario::TRIES } else { 1 },
        }
    }
}

impl Run {
    async fn arrive(self: Arc<Self>, rate: u32) {
        let mut rng = Rng::with_seed(self.backend.scenario.seed.wrapping_add(1));
        let (mut now, mut next) = (0, 0.0);
        while !self.is_stopped.load(Relaxed) {
            self.spawn_call();
            next -= (1.0 - rng.f64()).ln() * 1000.0 / f64::from(rate);
            if next as u64 > now {
                now = next as u64;
                sleep_until(self.backend.instant(now)).await;
            }
        }
    }

    fn spawn_call(self: &Arc<Self>) {
        let run = Arc::clone(self);
        tokio::spawn(async move { run.call().await });
    }

    async fn call_in_a_loop(self: Arc<Self>) {
        while !self.is_stopped.load(Relaxed) {
            if self.call().await == Fate::Failed {
                // Or errors that come at once would make millions of calls.
                sleep(Duration::from_millis(self.backend.scenario.query_ms)).await;
            }
        }
    }

    async fn call(&self) -> Fate {
        let (backend, scenario) = (&self.backend, &self.backend.scenario);
        let index = self.record.lock().unwrap().calls.len();
        let caller = Caller::draw(&mut self.rng.lock().unwrap(), scenario, index as u64);
        let mut call = Call {
            began: backend.now(),
            fate: Fate::Waiting,
            is_exempt: matches!(caller.request, Request::Read { key, .. } if backend.is_slow(key)),
        };
        self.record.lock().unwrap().calls.push(call);
        self.waiting.fetch_add(1, Relaxed);

        for _ in 0..caller.tries {
            let number = backend.number_a_try();
            let fate = self.try_once(&caller, number);
            let fate = match caller.hangs_up_ms.or(scenario.give_up_ms) {
                Some(ms) => timeout(Duration::from_millis(ms), fate).await.ok(),
                None => Some(fate.await),
            };
            call.is_exempt |= backend.item(number).was_in_slow_batch;
            call.fate = fate.unwrap_or_else(|| match caller.hangs_up_ms {
                Some(_) => Fate::HungUp,
                None => Fate::GaveUpAt(backend.now()),
            });
            if !matches!(call.fate, Fate::GaveUpAt(_)) {
                break;
            }
        }
        self.record.lock().unwrap().calls[index] = call;
        self.waiting.fetch_sub(1, Relaxed);
        call.fate
    }

    /// A write's item is the `number` of its try.
    async fn try_once(&self, caller: &Caller, number: u64) -> Fate {
        let (backend, scope) = (&self.backend, caller.scope);
        let is_right = match caller.request {
            Request::Read { function, key } => {
                let answer = match self.mode {
                    Mode::Direct => backend.get(scope, key).await,
                    Mode::Attribute if backend.scenario.sheds => {
                        backend.get_or_shed(scope, key).await
                    }
                    Mode::Attribute => backend.get_collapsed(function, scope, key).await,
                };
                let origin = (backend.scenario.seed, scope);
                match answer {
                    Ok(row) => row.key == key && row.origin == origin && row.version > number,
                    Err(Error::NotFound) => backend.is_absent(key),
                    Err(error) => return self.judge_failure(error),
                }
            }
            Request::Write { function } => {
                let answer = match self.mode {
                    Mode::Direct => backend.put(scope, number).await,
                    Mode::Attribute => backend.put_collapsed(function, scope, number).await,
                };
                let written = backend.item(number).written;
                match (answer, written) {
                    (Ok(item), Some(it)) => {
                        item == number && it.scope == scope && it.at <= backend.now()
                    }
                    (Ok(_), None) | (Err(Error::Refused), Some(_)) => false,
                    (Err(Error::Refused), None) if backend.is_poisoned(number) => true,
                    (Err(error), _) => return self.judge_failure(error),
                }
            }
        };
        match is_right {
            true => Fate::AnsweredAt(backend.now()),
            false => Fate::Wronged,
        }
    }

    /// A caller may only get an error that it could have got without a batch, or asked for.
    fn judge_failure(&self, error: Error) -> Fate {
        match error == Error::Shed || self.backend.scenario.ever_has(Fault::AllFail) {
            true => Fate::Failed,
            false => Fate::Wronged,
        }
    }

    fn sample(&self) {
        self.record.lock().unwrap().samples.push(Sample {
            batches: self.backend.batches.load(Relaxed),
            bodies: self.backend.bodies.load(Relaxed),
            waiting: self.waiting.load(Relaxed),
            stats: match self.mode {
                Mode::Attribute => stats::function(first_function(&self.backend.scenario)),
                Mode::Direct => None,
            }
            .map(|stats| stats.to_string())
            .unwrap_or_default(),
        });
    }
}
