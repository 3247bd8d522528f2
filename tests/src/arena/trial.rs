//! What a scenario must show, and the runs that find out whether it does.

use std::cell::OnceCell;
use std::fmt::{self, Display, Formatter};

use super::load::{Mode, run};
use super::record::Record;
use super::scenario::Scenario;

/// The attribute's default, which is all that it may add to the p99.
pub const MAX_WAIT_MS: u64 = 500;

/// What the attribute must achieve. Every case also requires each caller's own, fresh answer.
#[derive(Clone, Debug)]
pub enum Requirement {
    /// Its p99 is at most that of direct calls plus `max_wait_ms`.
    NoWorse,
    /// From 10 s after the fault on, each second's p99 is normal.
    Recovers,
    /// It serves 0.9 of the calls a second that direct calls do, or more.
    KeepsThroughput,
    P99AtMost(u64),
    /// Its p50 is at most this many times that of direct calls.
    P50Within(f64),
    QueriesACallUnder(f64),
    /// Its p99 is within a tenth of what it is without the neighbour.
    IgnoresNeighbour,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub scenario: Scenario,
    /// Runs at the same time, through the same function, on another instance.
    pub neighbour: Option<Scenario>,
    pub requirements: Vec<Requirement>,
}

/// How long after the end of a fault latency is normal for good. A second is normal if the p99 of
/// the calls that began in it is within twice that of the same run without the fault, and the
/// calls that began during the fault are over by its end.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Recovery {
    AfterSeconds(u64),
    Never,
}

impl Display for Recovery {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::AfterSeconds(seconds) => f.pad(&format!("{seconds} s")),
            Self::Never => f.pad("never"),
        }
    }
}

/// The runs of one case. Each is made when a figure first needs it.
pub struct Trial {
    pub case: Case,
    /// By mode.
    records: [OnceCell<Record>; 2],
    recoveries: [OnceCell<Recovery>; 2],
}

impl Trial {
    pub fn new(case: Case) -> Self {
        Self {
            case,
            records: Default::default(),
            recoveries: Default::default(),
        }
    }

    pub fn record(&self, mode: Mode) -> &Record {
        self.records[mode as usize].get_or_init(|| {
            let mut scenarios = vec![self.case.scenario.clone()];
            scenarios.extend(self.case.neighbour.clone());
            run(&scenarios, mode).remove(0)
        })
    }

    /// Of the calls that began once the run had settled.
    pub fn percentile(&self, percent: usize, mode: Mode) -> u64 {
        let settled = self.case.scenario.settled();
        self.record(mode).percentile(percent, settled)
    }

    /// Answers a second, from 5 s on.
    pub fn throughput(&self, mode: Mode) -> f64 {
        self.record(mode).throughput(5000..self.case.scenario.end())
    }

    /// `None` unless there is a fault that ends.
    pub fn recovery(&self, mode: Mode) -> Option<Recovery> {
        let fault_end = self.case.scenario.fault_end()?;
        Some(*self.recoveries[mode as usize].get_or_init(|| self.recovery_from(fault_end, mode)))
    }

    fn recovery_from(&self, fault_end: u64, mode: Mode) -> Recovery {
        let (mut scenario, end) = (self.case.scenario.clone(), self.case.scenario.end());
        let (_, fault) = scenario.fault.take().expect("a fault that ends");
        let healthy = run(&[scenario], mode).remove(0);
        let usual = healthy.percentile(99, fault_end..end);
        if usual == Record::NEVER {
            return Recovery::Never;
        }
        let is_abnormal = |second: &u64| {
            let span = fault_end + second * 1000..fault_end + (second + 1) * 1000;
            // A burst of arrivals slows the healthy run too, and is no sign of the fault.
            let normal = usual.max(healthy.percentile(99, span.clone()));
            self.record(mode).percentile(99, span) > normal.saturating_mul(2)
        };
        let seconds = (end - fault_end) / 1000;
        let new_calls = (0..seconds).rfind(is_abnormal).map_or(0, |last| last + 1);
        let backlog = self
            .record(mode)
            .cleared_at(fault)
            .saturating_sub(fault_end)
            / 1000;
        match new_calls.max(backlog) {
            normal_from if normal_from >= seconds => Recovery::Never,
            normal_from => Recovery::AfterSeconds(normal_from),
        }
    }

    /// A line for each requirement that is not met.
    pub fn misses(&self) -> Vec<String> {
        let requirements = self.case.requirements.iter();
        let mut misses: Vec<_> = requirements.filter_map(|it| self.miss(it)).collect();
        let record = self.record(Mode::Attribute);
        for (count, what) in [
            (record.wrong_answers(), "got a wrong or stale answer"),
            (record.hung_callers(), "hung or panicked"),
        ] {
            misses.extend((count > 0).then(|| format!("{count} callers {what}")));
        }
        misses
    }

    fn miss(&self, requirement: &Requirement) -> Option<String> {
        let latency_over = |percent, bound: u64| match self.percentile(percent, Mode::Attribute) {
            Record::NEVER => Some(format!("the p{percent} call got no answer")),
            ms => (ms > bound).then(|| format!("p{percent} is {ms} ms, over {bound}")),
        };
        match *requirement {
            Requirement::NoWorse => latency_over(
                99,
                self.percentile(99, Mode::Direct)
                    .saturating_add(MAX_WAIT_MS),
            ),
            Requirement::P99AtMost(bound) => latency_over(99, bound),
            Requirement::P50Within(factor) => latency_over(
                50,
                (self.percentile(50, Mode::Direct) as f64 * factor) as u64,
            ),
            Requirement::IgnoresNeighbour => {
                let scenario = &self.case.scenario;
                let alone = run(std::slice::from_ref(scenario), Mode::Attribute).remove(0);
                latency_over(
                    99,
                    alone.percentile(99, scenario.settled()).saturating_mul(11) / 10,
                )
            }
            Requirement::Recovers => {
                let recovery = self.recovery(Mode::Attribute).expect("a fault that ends");
                (recovery > Recovery::AfterSeconds(10)).then(|| format!("normal after: {recovery}"))
            }
            Requirement::KeepsThroughput => {
                let served = self.throughput(Mode::Attribute);
                let bound = 0.9 * self.throughput(Mode::Direct);
                (served < bound).then(|| format!("{served:.0} calls/s, under {bound:.0}"))
            }
            Requirement::QueriesACallUnder(bound) => {
                let queries = self.record(Mode::Attribute).queries_a_call();
                (queries >= bound)
                    .then(|| format!("{queries:.2} queries a call, not under {bound}"))
            }
        }
    }
}
