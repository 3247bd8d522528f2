//! What a scenario must show, and the runs that find out whether it does.

use std::cell::OnceCell;
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use super::load::{Mode, run};
use super::record::Record;
use super::scenario::{Load, RECOVERY_MS, Scenario};

/// The attribute's default, which is all that it may add to the p99.
pub const MAX_WAIT_MS: u64 = 500;

/// What the attribute must achieve. Every case also requires each caller's own, fresh answer,
/// that no item is written twice, and that `Ok` means written.
#[derive(Clone, Debug)]
pub enum Requirement {
    /// Its p99 is at most that of direct calls plus `max_wait_ms`.
    NoWorse,
    /// The same, but for what chance can do to the p99 of a sample.
    NoWorseBeyondChance,
    /// From 10 s after the fault on, each second's p99 is normal.
    Recovers,
    /// The same for the settled seconds taken together, but for chance, and for throughput too.
    RecoversBeyondChance,
    /// It serves 0.9 of the calls a second that direct calls do, or more.
    KeepsThroughput,
    /// The same, but for what chance can do to the count of a run.
    KeepsThroughputBeyondChance,
    /// The backend gets at most 1.25 times the queries of direct calls.
    AddsFewQueries,
    ServesAtLeast(f64),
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
    /// By mode, without the passing fault.
    healthy_records: [OnceCell<Record>; 2],
}

impl Trial {
    pub fn new(case: Case) -> Self {
        Self {
            case,
            records: Default::default(),
            healthy_records: Default::default(),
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

    fn healthy_record(&self, mode: Mode) -> &Record {
        self.healthy_records[mode as usize].get_or_init(|| {
            let mut scenario = self.case.scenario.clone();
            scenario.passing_fault = None;
            run(&[scenario], mode).remove(0)
        })
    }

    /// Answers a second, from 5 s on, or once the time to recover from a fault is over.
    pub fn throughput(&self, mode: Mode) -> f64 {
        self.record(mode).throughput(self.serving())
    }

    fn serving(&self) -> Range<u64> {
        let scenario = &self.case.scenario;
        scenario.fault_end().map_or(5000, |end| end + RECOVERY_MS)..scenario.end()
    }

    /// `None` unless there is a fault that ends.
    pub fn recovery(&self, mode: Mode) -> Option<Recovery> {
        self.case.scenario.fault_end()?;
        let (_, fault) = self.case.scenario.passing_fault.clone()?;
        Some(self.recovery_from(fault, mode))
    }

    fn recovery_from(&self, fault: Range<u64>, mode: Mode) -> Recovery {
        let (fault_end, end) = (fault.end, self.case.scenario.end());
        let healthy = self.healthy_record(mode);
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
            (record.written_twice, "had their item written twice"),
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
            Requirement::NoWorseBeyondChance => {
                let direct = self.highest_p99(self.record(Mode::Direct));
                self.p99_over(direct.saturating_add(MAX_WAIT_MS))
            }
            Requirement::RecoversBeyondChance => {
                let miss = self.lasting_harm_of_the_fault()?;
                Some(format!("not recovered: {miss}"))
            }
            Requirement::KeepsThroughput => {
                self.throughput_under(0.9 * self.throughput(Mode::Direct))
            }
            Requirement::KeepsThroughputBeyondChance => {
                self.throughput_under(0.9 * self.lowest_throughput(self.record(Mode::Direct)))
            }
            Requirement::ServesAtLeast(bound) => self.throughput_under(bound),
            Requirement::AddsFewQueries => {
                let (all, record) = (0..self.case.scenario.end(), self.record(Mode::Attribute));
                // Direct calls would have needed a query for each call that the attribute served.
                let served = record.throughput(all.clone()) * self.case.scenario.seconds as f64;
                let direct = self.record(Mode::Direct).queries(all.clone()) as f64;
                let ratio = record.queries(all) as f64 / direct.max(served);
                (ratio > 1.25).then(|| format!("{ratio:.2} times the queries"))
            }
            Requirement::QueriesACallUnder(bound) => {
                let queries = self.record(Mode::Attribute).queries_a_call();
                (queries >= bound)
                    .then(|| format!("{queries:.2} queries a call, not under {bound}"))
            }
        }
    }

    fn lasting_harm_of_the_fault(&self) -> Option<String> {
        let (scenario, healthy) = (&self.case.scenario, self.healthy_record(Mode::Attribute));
        let (_, fault) = scenario.passing_fault.clone().expect("a fault that ends");
        let usual = self.highest_p99(healthy);
        // Under a lasting trouble, batches that try again cost some callers a wait in either run.
        let probing = if scenario.is_troubled() {
            MAX_WAIT_MS
        } else {
            0
        };
        let normal = usual.saturating_add(usual.max(probing));
        // With no such trouble, a service that fails its callers in both runs has not recovered.
        let usual_throughput = match scenario.load {
            Load::Rate(_) if !scenario.is_troubled() => self.demand(),
            _ => self.lowest_throughput(healthy),
        };
        let cleared_at = self.record(Mode::Attribute).cleared_at(fault.clone());
        let has_backlog = cleared_at > fault.end.saturating_add(RECOVERY_MS.max(normal));
        self.p99_over(normal)
            .or_else(|| self.throughput_under(0.9 * usual_throughput))
            .or_else(|| has_backlog.then(|| "calls made during the fault still wait".to_owned()))
    }

    /// The most calls a second that the attribute could be asked to serve. Direct calls can serve
    /// more, while they work off a backlog.
    fn demand(&self) -> f64 {
        match self.case.scenario.load {
            Load::Rate(_) => self.record(Mode::Attribute).demand(self.serving()),
            Load::Clients(_) | Load::Burst(_) => f64::INFINITY,
        }
    }

    /// A throughput to compare with, less two standard errors of the difference between two runs.
    /// Only a pool that is the limit turns the luck of its queries into throughput.
    fn lowest_throughput(&self, record: &Record) -> f64 {
        let (scenario, span) = (&self.case.scenario, self.serving());
        let (seconds, served) = (
            (span.end - span.start) as f64 / 1000.0,
            record.throughput(span),
        );
        if served >= 0.95 * self.demand() {
            return served.min(self.demand());
        }
        // Of a log-normal time; and clients that give up are served by luck alone.
        let variance = scenario.jitter.powi(2).exp_m1() + f64::from(scenario.give_up_ms.is_some());
        served - 2.0 * (2.0 * variance * served / seconds).sqrt()
    }

    /// A p99 to compare with, which chance may have made too low.
    fn highest_p99(&self, record: &Record) -> u64 {
        let scenario = &self.case.scenario;
        record.p99_wait(scenario.settled(), 1.0, scenario.jitter > 0.0)
    }

    /// A miss, if more calls took over `bound` than chance explains.
    fn p99_over(&self, bound: u64) -> Option<String> {
        let (scenario, record) = (&self.case.scenario, self.record(Mode::Attribute));
        match record.p99_wait(scenario.settled(), -2.0, scenario.jitter > 0.0) {
            ms if ms <= bound => None,
            Record::NEVER => Some("the p99 call got no answer".to_owned()),
            ms => Some(format!("p99 is {ms} ms or more, over {bound}")),
        }
    }

    fn throughput_under(&self, bound: f64) -> Option<String> {
        let served = self.throughput(Mode::Attribute);
        (served < bound).then(|| format!("{served:.0} calls/s, under {bound:.0}"))
    }
}
