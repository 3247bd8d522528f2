//! Makes a scenario's calls, each in a task of its own, and checks every answer.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use collapse_runtime::stats;
use fastrand::Rng;
use futures::future::join_all;
use tokio::runtime::Builder;
use tokio::time::{sleep, sleep_until, timeout};

use super::backend::{Backend, Error, FUNCTION, Row};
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
        backend: Backend::new(scenario.clone()),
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
    let is_drained = run.waiting.load(Relaxed) <= MOST_TO_DRAIN;
    if is_drained {
        wait_for(DRAIN_MS, || run.waiting.load(Relaxed) == 0).await;
    }
    let record = run.record.lock().unwrap().clone();
    Record {
        is_drained,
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
    backend: Backend,
    mode: Mode,
    /// Chooses keys, and who hangs up.
    rng: Mutex<Rng>,
    record: Mutex<Record>,
    waiting: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Run {
    async fn arrive(self: Arc<Self>, rate: u32) {
        let mut rng = Rng::with_seed(self.backend.scenario.seed.wrapping_add(1));
        let (mut now, mut next) = (0, 0.0);
        while !self.is_stopped.load(Relaxed) {
            let run = Arc::clone(&self);
            tokio::spawn(async move { run.call().await });
            next -= (1.0 - rng.f64()).ln() * 1000.0 / f64::from(rate);
            if next as u64 > now {
                now = next as u64;
                sleep_until(self.backend.instant(now)).await;
            }
        }
    }

    async fn call_in_a_loop(self: Arc<Self>) {
        while !self.is_stopped.load(Relaxed) {
            self.call().await;
        }
    }

    async fn call(&self) {
        let (backend, scenario) = (&self.backend, &self.backend.scenario);
        let number = backend.calls.fetch_add(1, Relaxed);
        let (key, patience_ms) = {
            let mut rng = self.rng.lock().unwrap();
            let key = scenario.keys.map_or(number, |keys| rng.u64(..keys));
            let is_impatient = scenario.impatient > 0.0 && rng.f64() < scenario.impatient;
            (key, is_impatient.then(|| rng.u64(..scenario.query_ms)))
        };
        let (began, fate) = (backend.now(), Fate::Waiting);
        self.record.lock().unwrap().calls.push(Call { began, fate });
        self.waiting.fetch_add(1, Relaxed);

        let answer = async {
            match self.mode {
                Mode::Direct => backend.get(key).await,
                Mode::Attribute => backend.get_collapsed(key).await,
            }
        };
        let answer = match patience_ms {
            Some(ms) => timeout(Duration::from_millis(ms), answer).await.ok(),
            None => Some(answer.await),
        };
        let fate = answer.map_or(Fate::HungUp, |answer| self.judge(number, key, answer));
        self.record.lock().unwrap().calls[number as usize].fate = fate;
        self.waiting.fetch_sub(1, Relaxed);
    }

    fn judge(&self, number: u64, key: u64, answer: Result<Row, Error>) -> Fate {
        let (backend, scenario) = (&self.backend, &self.backend.scenario);
        let is_right = match answer {
            Ok(row) => row.key == key && row.origin == scenario.seed && row.version > number,
            Err(Error::NotFound) => backend.is_absent(key),
            Err(Error::QueryFailed) => match scenario.fault {
                Some((Fault::AllFail, _)) => return Fate::Failed,
                _ => false,
            },
        };
        match is_right {
            true => Fate::AnsweredAt(backend.now()),
            false => Fate::Wronged,
        }
    }

    fn sample(&self) {
        let stats = stats::function(FUNCTION).filter(|_| self.mode == Mode::Attribute);
        self.record.lock().unwrap().samples.push(Sample {
            batches: self.backend.batches.load(Relaxed),
            bodies: self.backend.bodies.load(Relaxed),
            waiting: self.waiting.load(Relaxed),
            stats: stats.map(|stats| stats.to_string()).unwrap_or_default(),
        });
    }
}
