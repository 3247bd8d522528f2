//! Prints what the attribute does under load and faults, beside direct calls.

use std::process::ExitCode;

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
    print_heading();
    let trials = (first..)
        .take(count as usize)
        .map(random_case)
        .map(Trial::new);
    let mut misses = 0;
    for trial in trials.filter(|trial| !trial.misses().is_empty()) {
        print_row(&trial);
        println!("    {:?}", trial.case.scenario);
        misses += 1;
    }
    println!("{misses} of {count} miss. To see one: arena --trace random_SEED");
    Ok(misses)
}

fn trace(name: &str) -> Result<usize> {
    let mut cases = matching(name)?;
    // An exact name is the shortest of those that contain it.
    cases.sort_by_key(|case| case.name.len());
    let trial = Trial::new(cases.remove(0));
    println!("{}: {:?}", trial.case.name, trial.case.scenario);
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
    println!("{:27} | {:^28} | {:^35} |", "", "direct", "attribute");
    println!(
        "{:27} | {figures} | {figures} q/call |",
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
        "{:27} | {} | {} {:6.2} | {} {}",
        trial.case.name,
        figures(Mode::Direct),
        figures(Mode::Attribute),
        trial.record(Mode::Attribute).queries_a_call(),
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
