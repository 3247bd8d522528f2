//! Prints what the attribute does under load and faults, beside direct calls.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{iter, thread};

use anyhow::{Context, Result, bail};
use collapse_tests::arena::{Case, Mode, Record, Sample, Trial, cases, random_case};

const USAGE: &str = "usage:
  arena [FILTER]        the named cases whose names contain FILTER, or the case `random_SEED`
  arena --trace NAME    one case, with a line for each second
  arena sweep N [SEED]  N random cases, from SEED on; prints those that miss";

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let misses = match arguments[..] {
        [] => compare(cases()),
        ["--trace", name] | [name, "--trace"] => trace(name)?,
        ["sweep", count] => sweep(count, "0")?,
        ["sweep", count, first] => sweep(count, first)?,
        [filter] if !filter.starts_with('-') => compare(matching(filter)?),
        _ => bail!(USAGE),
    };
    Ok(ExitCode::from(u8::from(misses > 0)))
}

fn matching(filter: &str) -> Result<Vec<Case>> {
    if let Some(seed) = filter.strip_prefix("random_") {
        return Ok(vec![random_case(number(seed)?)]);
    }
    let mut cases = cases();
    cases.retain(|case| case.name.contains(filter));
    if cases.is_empty() {
        bail!("no case has `{filter}` in its name\n{USAGE}");
    }
    Ok(cases)
}

fn number(text: &str) -> Result<u64> {
    text.parse()
        .with_context(|| format!("`{text}` is not a number"))
}

/// Returns the number of cases that miss, as do `sweep` and `trace`.
fn compare(cases: Vec<Case>) -> usize {
    print_heading();
    let trials = cases.into_iter().map(Trial::new);
    trials.filter(|trial| !print_row(trial)).count()
}

fn sweep(count: &str, first: &str) -> Result<usize> {
    let (count, first) = (number(count)?, number(first)?);
    // Each run has a runtime of its own, so its result does not depend on the others.
    let taken = AtomicU64::new(0);
    let take_seed = || Some(taken.fetch_add(1, Relaxed)).filter(|taken| *taken < count);
    let work = || -> Vec<(u64, String)> {
        let seeds = iter::from_fn(take_seed).map(|taken| first + taken);
        seeds
            .filter_map(|seed| Some((seed, miss_of(random_case(seed))?)))
            .collect()
    };
    let threads = thread::available_parallelism()?.get();
    let misses: BTreeMap<_, _> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let ended = workers.into_iter().map(|worker| worker.join());
        ended
            .flat_map(|misses| misses.expect("a case panicked"))
            .collect()
    });
    misses.values().for_each(|miss| println!("{miss}"));
    println!(
        "{} of {count} miss. To see one: arena --trace random_SEED",
        misses.len()
    );
    Ok(misses.len())
}

fn miss_of(case: Case) -> Option<String> {
    let trial = Trial::new(case);
    let (misses, Case { name, scenario, .. }) = (trial.misses(), &trial.case);
    (!misses.is_empty()).then(|| format!("{name}: {} | {scenario}", misses.join("; ")))
}

fn trace(name: &str) -> Result<usize> {
    let mut cases = matching(name)?;
    // An exact name is the shortest of those that contain it.
    cases.sort_by_key(|case| case.name.len());
    let trial = Trial::new(cases.remove(0));
    println!("{}: {}", trial.case.name, trial.case.scenario);
    println!("     |    direct    |                      attribute");
    println!("   s |    p99 ans/s |    p50    p99 ans/s batches bodies waiting");
    let (direct, record) = (trial.record(Mode::Direct), trial.record(Mode::Attribute));
    let mut before = &Sample::default();
    for (second, sample) in (0..).zip(&record.samples) {
        let span = || second * 1000..(second + 1) * 1000;
        println!(
            "{second:4} | {:>6} {:5} | {:>6} {:>6} {:5} {:7} {:6} {:7} | {}",
            latency(direct.percentile(99, span())),
            direct.throughput(span()),
            latency(record.percentile(50, span())),
            latency(record.percentile(99, span())),
            record.throughput(span()),
            sample.batches - before.batches,
            sample.bodies - before.bodies,
            sample.waiting,
            sample.stats,
        );
        before = sample;
    }
    print_heading();
    Ok(usize::from(!print_row(&trial)))
}

fn print_heading() {
    let figures = "   p50    p99 calls/s normal";
    println!("{:27} | {:^28} | {:^42} |", "", "direct", "attribute");
    println!(
        "{:27} | {figures} | {figures} q/call exempt |",
        "case (times in ms)"
    );
}

/// Returns whether the case passes.
fn print_row(trial: &Trial) -> bool {
    let figures = |mode| {
        let recovery = trial.recovery(mode).map(|it| it.to_string());
        format!(
            "{:>6} {:>6} {:7.0} {:>6}",
            latency(trial.percentile(50, mode)),
            latency(trial.percentile(99, mode)),
            trial.throughput(mode),
            recovery.unwrap_or_default(),
        )
    };
    let misses = trial.misses();
    println!(
        "{:27} | {} | {} {:6.2} {:5.1}% | {} {}",
        trial.case.name,
        figures(Mode::Direct),
        figures(Mode::Attribute),
        trial.record(Mode::Attribute).queries_a_call(),
        100.0
            * trial
                .record(Mode::Attribute)
                .exempt_share(trial.case.scenario.settled()),
        if misses.is_empty() { "PASS" } else { "MISS" },
        misses.join("; "),
    );
    misses.is_empty()
}

fn latency(ms: u64) -> String {
    match ms {
        Record::NEVER => "-".to_owned(),
        ms => ms.to_string(),
    }
}
